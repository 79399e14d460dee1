import numpy as np
import utpa_sim as ut

a, b = ut.uniform(0.5, 1.5), ut.uniform(1.5, 2.5)
parallel = a * b / (a + b)  # an Uncertain: nothing is computed yet
d = ut.evaluate(parallel)  # a Distribution
print(d.mean(), d.std(), d.interval(0.95))  # 0.651056, 0.134701, (0.41328, 0.88384)

half_width = ut.uniform(0.9, 1.1)
error = ut.uniform(-half_width, half_width)
readings = ut.normal([10, 11, 12], 0.5)
print(ut.evaluate(readings.mean() + error, r=256))

x, y = ut.normal(), ut.normal()
print(ut.probability((x > 0) & (x > y)))  # 0.375
print(ut.evaluate(x.given(x + y > 1), r=256).mean())
print(ut.covariance(x + y, 3 * x), ut.correlation(x, ut.independent_copy(x)))  # 3, 0
print(ut.evaluate(ut.apply(lambda u, v: np.sinc(u) * v, x, y), r=256).std())

print(ut.evaluate(np.log(ut.normal(5, 1))).undefined)  # 3e-07, with no warning
print(ut.evaluate(np.log(ut.normal(1, 1)), warn=False).undefined)  # 0.159
