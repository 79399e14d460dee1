import lrd

model, examples = lrd.load("mnist-inpainting"), lrd.shipped_examples("mnist-inpainting")
for name, example in examples.items():
    score = model.novelty(example.input)
    print(name, score, model.familiarity.share_below(score))

import torch

inputs = torch.randn(80, 12, generator=torch.Generator().manual_seed(0)).cumsum(1)
fitted = lrd.fit(torch.nn.Identity(), inputs, inputs.flip(1), rank=1, steps=20).with_novelty(inputs)
print(fitted.familiarity.share_below(fitted.novelty(torch.tensor([9.0, -9.0] * 6))))  # 1.0
