import torch
import lrd

model = lrd.load("mnist-inpainting", method="dropout")
saved = lrd.shipped_examples("mnist-inpainting")["test-4"]
task, x, truth = model.task, saved.input, saved.truth
u = model.predict(x, samples=2, rank=64, seed=0)
g = u.joint
for d in (lrd.LowRankGaussian(g.loc, g.cov_factor, 0 * g.cov_diag), g.independent()):
    print(task.to_image(d.sample((8,), torch.Generator().manual_seed(0))))
