"""Exported from Uncertainty Lab. It needs the uncertainty-lab package."""

import utpa_sim as ut

a = ut.normal(2, 0.1)
b = ut.uniform(1, 2)

result = a * b

distribution = ut.evaluate(result, r=16)
print("mean", distribution.mean())
print("sd", distribution.std())
print("interval", *distribution.interval(0.95))
