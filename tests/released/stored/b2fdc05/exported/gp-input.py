"""Exported from Uncertainty Lab. It needs the uncertainty-lab package."""

import numpy as np

import utpa_sim as ut
from utpa_sim import gp

# Columns: ['dose', 'response']
data = np.array([
    [0.0, 0.006],
    [0.25, 0.493],
    [0.5, 0.739],
    [0.75, 0.871],
    [1.0, 0.973],
    [1.25, 1.136],
    [1.5, 1.29],
    [1.75, 1.37],
    [2.0, 1.379],
    [2.25, 1.437],
    [2.5, 1.55],
    [2.75, 1.66],
    [3.0, 1.616],
    [3.25, 1.792],
    [3.5, 1.809],
    [3.75, 1.9],
    [4.0, 1.973],
])
sds = np.array([
    [0.0, 0.05],
    [0.0, 0.05],
    [0.0, 0.05],
    [0.0, 0.05],
    [0.0, 0.05],
    [0.0, 0.05],
    [0.0, 0.05],
    [0.0, 0.05],
    [0.0, 0.05],
    [0.0, 0.05],
    [0.0, 0.05],
    [0.0, 0.05],
    [0.0, 0.05],
    [0.0, 0.05],
    [0.0, 0.05],
    [0.0, 0.05],
    [0.0, 0.05],
])
kernel = gp.Matern(nu=2.5, variance=1.0, lengthscale=0.6124) + gp.Linear(variance=0.6667, offset=2.0, bias=1.0)
model = gp.GaussianProcess(kernel, noise_variance=1e-06, normalize=True)
model = model.fit(data[:, :-1], data[:, -1], input_sd=sds[:, :-1], target_sd=sds[:, -1])

dose = ut.normal(2, 0.3)

distribution = gp.propagate(model, dose, "utpa", r=16, noisy=False)
print("mean", distribution.mean())
print("sd", distribution.std())
print("interval", *distribution.interval(0.95))
