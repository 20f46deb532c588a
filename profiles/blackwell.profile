# B200. The 16-bit and tf32 adders were measured by Khattak and Mikaitis (arXiv 2512.07004).
# The 8-bit one is that of tcgen05 in MMA-Sim (arXiv 2511.10909). nvcc 13.0 compiles 8-bit
# mma.sync for this card as it does for Hopper.
card  sm=100

f16   products=16 aligned=25 kept=23
bf16  products=16 aligned=25 kept=23 floor=-133
tf32  products=8 aligned=25 kept=23 floor=-133
e4m3  products=32 aligned=25 kept=23
e5m2  products=32 aligned=25 kept=23
e4m3/mma.sync  products=16 aligned=25 kept=23 via=f16
e5m2/mma.sync  products=16 aligned=25 kept=23 via=f16
