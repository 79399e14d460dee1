import torch

import lrd

model = lrd.load("mnist-inpainting", method="mixture")
digit = lrd.shipped_examples("mnist-inpainting")["test-4"]
u, truth = model.predict(digit.input), model.task.select(digit.truth)

for label, weight, given_label in u.mixture.alternatives()[:3]:
    print(label, weight)
print(-u.mixture.log_prob(truth), -u.joint.log_prob(truth))  # the mixture, and its moment match
pictures = model.task.to_image(u.mixture.sample((8,), torch.Generator().manual_seed(0)))

seen = torch.arange(0, 560, 19)
after = u.mixture.condition(seen, truth[seen], keep_observed=True)
print(after.alternatives()[0].label)  # 4

components = lrd.LowRankGaussian(torch.tensor([[0.0, 0], [3, 3]]), torch.ones(2, 2, 1), torch.ones(2, 2))
mixture = lrd.LowRankMixture(components, weights=[0.75, 0.25], labels=["low", "high"])
print(mixture.mean.tolist())  # [0.75, 0.75]
print(float(mixture.condition([0], [3.0]).weights[1]))  # 0.76

wide = lrd.load("mnist-inpainting", method="wide").predict(digit.input, rank=None).joint
print(wide.rank)  # 256
