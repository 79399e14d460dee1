import lrd

model = lrd.load("photo-colorization", method="dropout")
saved = lrd.shipped_examples("photo-colorization")["lake"]
task, x, truth = model.task, saved.input, saved.truth
u = model.predict(x, samples=2, rank=16, seed=0, max_pixels=49152)
task, truth = u.task, u.task.truth_from(truth)  # at the distribution's size
g = u.joint
vectors, singular_values = g.directions(10)
print(singular_values)
for d in (g, g.independent()):
    print(-d.log_prob(task.select(truth), missing="marginalize"), d.entropy())
