import lrd
from lrd import exploring

model = lrd.load("mnist-inpainting", method="dropout")
saved = lrd.shipped_examples("mnist-inpainting")["test-4"]
task, x, truth = model.task, saved.input, saved.truth
u = model.predict(x, samples=2, rank=64, seed=0)
g = u.joint
entry = exploring.pixel_entries(task, (9, 12))[0]
print(task.to_image(g.correlation_row(entry)))
