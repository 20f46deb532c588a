# L40S and RTX 40. Measured by Khattak and Mikaitis (arXiv 2512.07004).
card  sm=89

f16   products=8 aligned=24 kept=23
bf16  products=8 aligned=24 kept=23 floor=-132
tf32  products=4 aligned=24 kept=23 floor=-132
e4m3  products=16 aligned=13 kept=13
e5m2  products=16 aligned=13 kept=13
