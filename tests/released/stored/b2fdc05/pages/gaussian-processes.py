import numpy as np
import utpa_sim as ut
from utpa_sim import gp

inputs = np.linspace(-5, 5, 12)
kernel = gp.SquaredExponential(variance=1.0, lengthscale=1.7)
model = gp.GaussianProcess(kernel, noise_variance=1e-4).fit(inputs, np.sin(inputs))

print(model.predict([0.0, 7.0]))  # plain points: arrays of mean and variance
d = gp.propagate(model, ut.normal(0, 2), method="utpa", r=128)
print(d, d.modes())

rng = np.random.default_rng(0)
table = rng.uniform(-2, 2, (60, 3))
response = np.sin(table[:, 0]) * table[:, 1] + rng.normal(0, 0.05, 60)
start = gp.GaussianProcess(gp.Matern(nu=2.5, lengthscale=[1, 1, 1]), 0.1, normalize=True)
surface = start.fit(table, response).optimize()
print(surface.kernel.lengthscale)  # the third input does not matter, so its length scale is long

import pandas as pd

standards = pd.DataFrame({"dose": np.linspace(0, 4, 25)})
bars = rng.uniform(0.05, 0.15, 25)
signal = standards.dose * (4 - standards.dose) + rng.normal(0, bars)
curve = gp.GaussianProcess(gp.SquaredExponential(), normalize=True)
curve = curve.fit(standards, signal, target_sd=bars, input_sd={"dose": 0.005}).optimize()
curve.save("curve.json")
print(gp.load("curve.json").predict({"dose": 2.0})[0])  # 4.0

first, second = ut.multivariate_normal([0.5, 1.0], [[0.04, 0.03], [0.03, 0.09]])
print(gp.propagate(surface, [first, second, 0.0], r=256, noisy=True))

x = ut.normal(0, 2)
mean, variance = model.predict(x)
y = mean + np.sqrt(variance) * ut.normal(0, 1)  # Algorithm 1
print(ut.probability(y > x, r=256))

outputs = gp.propagate(model, ut.normal(np.linspace(-3, 3, 1000), 0.2))

f = curve.uncertain_function()
print(ut.evaluate(f(1.1) - f(1.0)).std() < ut.evaluate(f(1.0)).std())

dose = ut.normal(1, 0.02)
print(gp.split_variance(curve, dose, noise_variance=0.1**2).shares)
best = gp.next_observation(curve, dose)
print(best.point, best.share)  # where, and how much of the model's part it would remove

answer = gp.invert(curve, ut.normal(3, 0.1))
print(answer.modes().round(1))  # [1. 3.]
print(gp.invert(curve, ut.normal(3, 0.1), ut.uniform(0, 2)).interval(0.95))

series = np.sin(0.5 * np.arange(80)) + rng.normal(0, 0.1, 80)
dynamics = gp.GaussianProcess(gp.SquaredExponential(1, 2), 0.01).fit(*gp.lagged(series, lags=3))
for method in ("utpa", "moment_matching", "naive"):
    print(method, gp.forecast(dynamics, series, 10, method, r=64)[-1].std())

def room(rows):  # the last temperature, then the heater
    return 0.8 * rows[:, 0] + 2 * rows[:, 1], 0.01


print(gp.forecast(room, [3.0], 2, controls=[1, 0], lags=1)[-1].mean())  # 3.52

problem = gp.paper_problem()
truth = gp.propagate(problem.model, problem.input(), "quadrature")
print(ut.wasserstein(gp.propagate(problem.model, problem.input(), r=128), truth))
