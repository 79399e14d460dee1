import lrd

model = lrd.load("nuclei-segmentation")
example = lrd.shipped_examples("nuclei-segmentation")["large"]
u = model.predict(example.input, samples=8)  # u.joint is over the H·W logits

masks = u.sample_labels(100, seed=0)  # (100, H, W) booleans
low, high = u.area_interval(0.9)
print(low <= example.truth.sum() <= high)  # True
