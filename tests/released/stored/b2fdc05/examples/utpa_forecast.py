"""Forecast a noisy chaotic series, with and without feeding the uncertainty back."""

import numpy as np

from utpa_sim import gp

rng = np.random.default_rng(0)
series = [0.1, 0.2]
for _ in range(130):  # a Hénon map, kept inside its basin
    series.append(np.clip(1 - 1.3 * series[-1] ** 2 + 0.3 * series[-2] + rng.normal(0, 0.02), -1.3, 1.3))
history, future = series[:120], series[120:]

model = gp.GaussianProcess(gp.SquaredExponential(lengthscale=[1, 1]), 0.01, normalize=True)
model = model.fit(*gp.lagged(history, lags=2)).optimize()

for method in ("utpa", "moment_matching", "naive"):
    steps = gp.forecast(model, history, len(future), method, r=64)
    intervals = np.array([step.interval(0.95) for step in steps])
    covered = np.sum((intervals[:, 0] <= future) & (future <= intervals[:, 1]))
    print(f"{method:16} last sd {steps[-1].std():.3f}; {covered} of {len(future)} in their 95 % interval")
