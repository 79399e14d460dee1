import lrd
from lrd import exploring

model = lrd.load("mnist-inpainting", method="mixture")
saved = lrd.shipped_examples("mnist-inpainting")["test-4"]
task, x, truth = model.task, saved.input, saved.truth
u = model.predict(x, samples=2, rank=64, seed=0)
g = u.joint
told = {
    (9, 12): [0],
}
seen = [entry for pixel in told for entry in exploring.pixel_entries(task, pixel)]
after = u.mixture.condition(seen, sum(told.values(), []), keep_observed=True)
print(task.to_image(after.mean), [each[:2] for each in after.alternatives()])
