import lrd

digit = next(iter(lrd.shipped_examples("mnist-inpainting").values()))
u = lrd.load("mnist-inpainting").predict(digit.input, samples=64, rank=64, seed=0)
print(u.joint.entropy(), u.joint.directions(10).singular_values)

import numpy as np
import utpa_sim as ut

x = ut.normal(0, 2)
d = ut.evaluate(np.sin(x) * x + ut.uniform(-1, 1))  # both x are the same x
print(d.mean(), d.std(), d.interval(0.95))
