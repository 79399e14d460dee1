"""Folding weight samples in as they come, against holding them all: memory, time and what is lost.

python benchmarks/lrd_folding.py
"""

import math
from functools import partial

import torch

import lrd
from lrd.posterior.folding import fold
from lrd.reproduction.timing import best_times, peak_bytes

SIZE, HEAD_RANK, RANK = 3 * 256 * 256, 8, 64


def weight_samples(count):
    """Each has the same eight columns and mean, give or take a tenth."""
    generator = torch.Generator().manual_seed(0)
    shared, noise = torch.randn(2, SIZE, HEAD_RANK + 1, generator=generator)
    for number in range(count):
        columns = shared + 0.1 * noise.roll(number, 0)
        yield columns[:, 0], columns[:, 1:], torch.ones(SIZE)


def joint(count, exact):
    return fold(weight_samples(count), count, RANK, exact=exact).low_rank.gaussian("joint", RANK, True)


print("| T | held at once (MB) | folded (MB) | time, folded ÷ held |\n| --- | --- | --- | --- |")
for count in (64, 256):
    calls = {exact: partial(joint, count, exact) for exact in (True, False)}
    megabytes, seconds = [peak_bytes(call) / 1e6 for call in calls.values()], best_times(calls, 1)
    print(f"| {count} | {megabytes[0]:,.0f} | {megabytes[1]:,.0f} | {seconds[False] / seconds[True]:.1f} |")

print("\n| Model | NLL, exact | folded − exact | least cosine of ten directions |\n| --- | --- | --- | --- |")
for name in ("mnist-inpainting", "face-colorization", "optical-flow"):
    model, example = lrd.load(name), next(iter(lrd.shipped_examples(name).values()))
    exact, folded = (model.predict(example.input, exact=flag).joint for flag in (True, False))
    nll, other = (-float(g.log_prob(model.task.select(example.truth))) for g in (exact, folded))
    cosines = (exact.directions(10).vectors * folded.directions(10).vectors).sum(0).abs()
    print(f"| `{name}` | {nll:,.1f} | {other - nll:+.2f} | {math.floor(cosines.min() * 1e4) / 1e4} |")
