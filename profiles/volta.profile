# V100. Measured by Khattak and Mikaitis (arXiv 2512.07004).
card  sm=70

f16   products=4 aligned=23 kept=23
