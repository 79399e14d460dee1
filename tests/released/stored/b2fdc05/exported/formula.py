"""Exported from Uncertainty Lab. It needs the uncertainty-lab package."""

from scipy import special, stats

import utpa_sim as ut

a = ut.from_quantiles(1, 2, [0.05, 0.95], "lognormal")
b = ut.from_certificate(10, 0.2, 2)
c = ut.from_readings([1, 2, 3, 2, 1])
d = ut.from_scipy(stats.gamma(a=2, scale=1))
a, b = ut.correlate([a, b], [[1, 0.3], [0.3, 1]])



def equation(x):
    return x**3 + a * x - b


t = ut.root(equation, 0, 10)
result = t + c + special.erf(d)

distribution = ut.evaluate(result, r=16)
print("mean", distribution.mean())
print("sd", distribution.std())
print("interval", *distribution.interval(0.95))
