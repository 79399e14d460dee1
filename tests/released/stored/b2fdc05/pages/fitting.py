import torch
from torch import nn

import lrd

torch.manual_seed(0)
network = nn.Linear(8, 24)  # a forecast of 24 steps, whose errors build up
inputs = torch.randn(200, 8)
targets = network(inputs).detach() + torch.randn(200, 24).cumsum(1)

model = lrd.fit(network, inputs[:120], targets[:120], rank=4, steps=40, progress=False)
model = model.calibrated(inputs[120:180], targets[120:180])
u = model.predict(inputs[180])

low, high = u.interval(0.9)  # for each step
low, high = u.region_interval(torch.arange(24) >= 12, 0.9)  # for the mean of the last twelve
model.save("forecast")
model = lrd.load("forecast", network=network)

laplace = lrd.fit_laplace(network, inputs, targets)  # the examples that it was trained on
swag = lrd.fit_swag(network, inputs, targets)
near, far = (laplace.predict(x).epistemic.stddev.mean() for x in (inputs[0], 10 * inputs[0]))
print(far > 3 * near)  # True
