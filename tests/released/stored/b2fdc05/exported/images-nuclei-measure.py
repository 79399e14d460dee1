import lrd
from lrd import exploring

model = lrd.load("nuclei-segmentation", method="dropout")
saved = lrd.shipped_examples("nuclei-segmentation")["smear"]
task, x, truth = model.task, saved.input, saved.truth
u = model.predict(x, samples=2, rank=4, seed=0)
g = u.joint
region = task.to_image(exploring.region_weights(task, (4, 100, 8, 120))) > 0
masks = lrd.LabelUncertainty.of(g, u.shape)
print(masks.area_interval(0.95, region))
