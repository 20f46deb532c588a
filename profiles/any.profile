# No real card: in each format, the least exact adder of the other profiles. It judges cards that
# have not been measured, and formats that a profile lacks.
f16   products=4 aligned=23 kept=23
bf16  products=4 aligned=23 kept=23
tf32  products=4 aligned=24 kept=23
e4m3  products=16 aligned=13 kept=13
e5m2  products=16 aligned=13 kept=13
