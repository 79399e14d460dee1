import torch
from torch.nn import functional
from transformers import AutoModel

import lrd

torch.manual_seed(0)
examples = lrd.shipped_examples("nuclei-segmentation").values()
pictures = torch.stack([torch.cat([example.input, example.truth]) for example in examples])
tiles = pictures.unfold(2, 56, 56).unfold(3, 56, 56).permute(0, 2, 3, 1, 4, 5).flatten(0, 2)
x, y = tiles[torch.randperm(len(tiles))].split([3, 1], 1)  # 144 pictures, and their masks

dinov2 = AutoModel.from_pretrained("facebook/dinov2-small")


@torch.no_grad()
def features(pictures):
    return dinov2((pictures - 0.45) / 0.225).last_hidden_state[:, 1:]  # a row for each 14×14 patch


rows = features(x[:44]).flatten(0, 1)
patches = functional.unfold(y[:44], 14, stride=14).mT.flatten(0, 1)
probe = torch.linalg.solve(rows.T @ rows + 1000 * torch.eye(384), rows.T @ patches)  # ridge regression


def network(pictures):
    return functional.fold((features(pictures) @ probe).mT, 56, 14, stride=14)

model = lrd.fit(network, x[44:104], y[44:104], rank=16, steps=120)
model = model.calibrated(x[104:124], y[104:124])
u = model.predict(x[124:])

print(torch.allclose(u.shaped.mean, network(x[124:]), atol=1e-4))  # True: the mean is the network's own

region = torch.zeros(56, 56, dtype=torch.bool)
region[14:42, 14:42] = True
low, high = u.region_interval(region, 0.9)
truth = y[124:, 0, region].mean(1)
print(f"The first tile: {low[0]:.2f} to {high[0]:.2f}, and the truth is {truth[0]:.2f}")
print(((low <= truth) & (truth <= high)).float().mean() >= 0.75)  # True: about 90 % hold

joint, independent = (lrd.score(g, y[124:], levels=0.9) for g in (u, u.joint.independent()))
held, without = (scores["region_coverage"][28 * 28][0.9] for scores in (joint, independent))
print(held > 0.85 and without < 0.4)  # True

figure = lrd.plot(model, x[124], y[124])  # a notebook shows it
lrd.Prediction.of(model, x[124], y[124]).save("tile.safetensors")

model.save("probe-errors")
again = lrd.load("probe-errors", network=network)
