import lrd

model = lrd.load("mnist-inpainting", method="dropout")
saved = lrd.shipped_examples("mnist-inpainting")["test-4"]
task, x, truth = model.task, saved.input, saved.truth
u = model.predict(x, samples=2, rank=64, seed=0)
g = u.joint
vectors, singular_values = g.directions(10)
print(singular_values)
for d in (g, g.independent()):
    print(-d.log_prob(task.select(truth), missing="marginalize"), d.entropy())
