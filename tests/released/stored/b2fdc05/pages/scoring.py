import torch

import lrd

torch.manual_seed(0)
g = lrd.LowRankGaussian(torch.zeros(64), torch.ones(64, 1), torch.full((64,), 0.5))
truths = g.sample((50,)).view(50, 8, 8)

right, independent = lrd.score(g, truths), lrd.score(g.independent(), truths)
print(right["crps"] - independent["crps"])  # 0.000, as CRPS sees one entry at a time
print(right["nll"], independent["nll"])  # 71, 108
print(right["region_coverage"][16][0.9], independent["region_coverage"][16][0.9])  # 0.9, 0.3

from_samples = lrd.score(g.sample((100,)).view(100, 8, 8), truths[0])
figure = independent.plot()  # the reliability plot
