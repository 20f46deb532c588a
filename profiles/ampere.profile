# A100 and RTX 30. Measured by Khattak and Mikaitis (arXiv 2512.07004).
# The floor is that of their model of Ada, whose adders are otherwise the same.
card  sm=80,86

f16   products=8 aligned=24 kept=23
bf16  products=8 aligned=24 kept=23 floor=-132
tf32  products=4 aligned=24 kept=23 floor=-132
