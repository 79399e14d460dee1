import math

import numpy as np
import utpa_sim as ut

strengths, load = ut.normal(7, 1, size=3), ut.normal()
fails = np.any(strengths < load)
print(ut.probability(fails))  # 1.1e-06
print(ut.estimate_probability(fails))  # with its error

ways = ut.design_points(fails, {"load": load, "first strength": strengths[0]})
print(len(ways), ways[0].distance, ways[0].values["load"])  # 3, 4.95, 3.50

z = ut.normal()
print(ut.evaluate(z.given(z > 8)).mean())  # 8.1214
level = ut.normal(0, 10)
seen = abs(level + ut.normal(size=3) - np.array([1, 2, 3])) < 0.01
print(ut.evaluate(level.given(np.all(seen))).mean())  # 1.99

def beam(force, depth):
    stress = 6 * force / depth**2
    return stress, math.sqrt(stress - 5) if stress > 5 else 0.0


stress, sag = ut.apply(beam, ut.lognormal(0, 0.1), ut.normal(1, 0.02), vectorized=False)
d, _ = ut.evaluate([stress, sag], max_calls=2000)
print(d.mean(), d.error < 0.01)  # 6.04
print(ut.estimate_probability(stress > 10, max_calls=2000))
