# H100 and H200. Measured by `attnfuzz probe` on an H200.
card  sm=90

f16   products=16 aligned=25 kept=23
bf16  products=16 aligned=25 kept=23 floor=-133
tf32  products=8 aligned=25 kept=23 floor=-133
e4m3  products=32 aligned=13 kept=13
e5m2  products=32 aligned=13 kept=13
e4m3/mma.sync  products=16 aligned=25 kept=23 via=f16
e5m2/mma.sync  products=16 aligned=25 kept=23 via=f16

ex2   error=1.46e-7
lg2   error=2.3e-7
rcp   error=9.83e-8
tanh  error=1.12e-5
