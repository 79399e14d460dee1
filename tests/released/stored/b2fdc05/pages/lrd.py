import torch

import lrd

model = lrd.load("mnist-inpainting")  # or a folder from `lrd train`; method="svi", "ensemble" or "none"
x = torch.zeros(1, 28, 28)
x[0, 4:24, 13:16] = 1  # a stroke; the top 20 rows are hidden from the model

u = model.predict(x, samples=64, rank=64, seed=0)
truth = model.task.select(x)  # the 560 predicted entries, in row-major order
print(-u.joint.log_prob(truth), -u.joint.independent().log_prob(truth))

vectors, singular_values = u.joint.directions(10)
pictures = model.task.to_image(vectors.T)  # (10, 1, 28, 28)

batch = model.predict(torch.stack([x, x.flip(-1)]), samples=8)
print(tuple(batch.joint.batch_shape), tuple(batch[1].shaped.stddev.shape))  # (2,), (1, 20, 28)

low, high = u.interval(0.9)
figure = lrd.plot(model, x, x, samples=8)  # the paper's panels; a notebook shows them

size = 3 * 64 * 64
g = lrd.LowRankGaussian(torch.zeros(size), 0.1 * torch.randn(size, 20), torch.full((size,), 1e-4))
y = g.sample(generator=torch.Generator().manual_seed(0))

given = g.condition([0, 5, 9], y[[0, 5, 9]], noise_variance=0.01)  # over the other entries
region = g.linear(torch.arange(size) < 100)  # the sum of the first hundred, as a torch Normal
print(g.log_prob(y), region.stddev, torch.distributions.kl_divergence(g, g.truncate(8)))

means, factors, diags = torch.randn(8, 100), torch.randn(8, 100, 4), torch.rand(8, 100)
u = lrd.combine(means, factors, diags, rank=16)  # factors and diags may be None

from torch import nn

network = nn.Sequential(nn.Conv2d(1, 8, 3, padding=1), nn.ReLU(), nn.Dropout2d(0.2), lrd.LowRankHead(8, 1))
u = lrd.predict_dropout(network, x, samples=16)
u = lrd.predict_ensemble([network, network], x)

loss = lrd.scheduled_loss(network(x[None]), x[None], progress=0.5)  # progress runs from 0 to 1
