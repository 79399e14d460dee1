import lrd
from lrd import exploring

model = lrd.load("mnist-inpainting")
example = lrd.shipped_examples("mnist-inpainting")["test-4"]
g = model.predict(example.input).joint

row, column = exploring.most_informative_pixel(g, model.task)
after = exploring.reveal(g, model.task, {(row, column): example.truth[:, row, column]})
print(exploring.interval(exploring.region_mean(after, model.task, (6, 14, 9, 19)), 0.95))

import numpy as np
import torch

ensemble = [torch.nn.Conv2d(3, 6, 5, padding=2) for _ in range(8)]  # your trained networks
x, y = torch.rand(2, 3, 64, 64)  # one input and its truth
with torch.no_grad():
    means, log_variances = torch.stack([network(x) for network in ensemble]).chunk(2, dim=1)
np.savez("mine.npz", means=means.numpy(), variances=log_variances.exp().numpy(), truth=y.numpy())

print(lrd.load_prediction("mine.npz").uncertainty.joint)  # what the page will show
