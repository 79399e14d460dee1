import lrd
from lrd import exploring

model = lrd.load("mnist-inpainting", method="dropout")
saved = lrd.shipped_examples("mnist-inpainting")["test-4"]
task, x, truth = model.task, saved.input, saved.truth
u = model.predict(x, samples=2, rank=64, seed=0)
g = u.joint
weights = exploring.region_weights(task, (6, 14, 9, 19), channel=0)
for d in (g, g.independent()):
    print(exploring.interval(d.linear(weights), 0.95))
