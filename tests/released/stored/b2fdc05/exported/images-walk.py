import lrd
from lrd import exploring

model = lrd.load("mnist-inpainting", method="dropout")
saved = lrd.shipped_examples("mnist-inpainting")["test-4"]
task, x, truth = model.task, saved.input, saved.truth
u = model.predict(x, samples=2, rank=64, seed=0)
g = u.joint
moved = exploring.walk(g, [1.0, 0.0, -2.0])
print(task.to_image(moved))
