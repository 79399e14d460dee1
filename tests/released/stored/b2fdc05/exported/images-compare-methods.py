import lrd

model = lrd.load("mnist-inpainting", method="dropout")
saved = lrd.shipped_examples("mnist-inpainting")["test-4"]
task, x, truth = model.task, saved.input, saved.truth
u = model.predict(x, samples=2, rank=64, seed=0)
g = u.joint
for d in (g, lrd.load("mnist-inpainting", method="svi").predict(x, samples=2, rank=64, seed=0).joint):
    print(d.variance.sum(), d.directions(10).singular_values)
