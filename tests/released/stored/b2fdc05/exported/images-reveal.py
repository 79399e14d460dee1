import lrd
from lrd import exploring

model = lrd.load("mnist-inpainting", method="dropout")
saved = lrd.shipped_examples("mnist-inpainting")["test-4"]
task, x, truth = model.task, saved.input, saved.truth
u = model.predict(x, samples=2, rank=64, seed=0)
g = u.joint
told = {
    (9, 12): [0],
    (14, 8): [0.5],
}
after = exploring.reveal(g, task, told)
print(task.to_image(after.mean), exploring.most_informative_pixel(after, task, list(told)))
