"""A photo model's warm prediction: its time against the trunk's own, and its memory on large pictures.

python benchmarks/photo_cost.py
"""

import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import torch

import lrd
from lrd.families.photo.network import trunk_input
from lrd.nn.resizing import resize
from lrd.reproduction.timing import best_times

NAMES = ("photo-colorization", "photo-inpainting", "photo-flow")
ROUNDS = 7


def input_for(name, size):
    """A mirrored sample, so that its stored features cannot stand in for the trunk. A quarter is hidden."""
    example = next(iter(lrd.shipped_examples(name).values()))
    if name != "photo-inpainting":
        return resize(example.input.flip(-1), size)
    x = resize(example.truth.flip(-1), size)
    x[:, size[0] // 4 : 3 * size[0] // 4, size[1] // 4 : 3 * size[1] // 4] = torch.nan
    return x


def joint(model, x):
    """Slightly darker at each call, since a model remembers the trunk's features of its last pictures."""
    return model.predict(x.mul_(0.999), samples=64, rank=64).joint


def peak_gigabytes(name, size):
    """The whole process's peak, with torch, the trunk and the mean at full size."""
    u = lrd.load(name).predict(input_for(name, size))
    assert u.joint.rank == 64 and u.full_size().shape[1:] == size
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e9 if sys.platform == "darwin" else 1e9 / 1024
    )


def in_a_new_process(call, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(call, *arguments).result()


def times(name):
    model, picture = lrd.load(name), trunk_input(torch.rand(3, 256, 256))
    calls = {"trunk": partial(model.networks[0].trunk(), picture)}
    return best_times(calls | {"all": partial(joint, model, input_for(name, (256, 256)))}, ROUNDS)


if __name__ == "__main__":
    print(f"{torch.get_num_threads()} threads\n")
    print(
        "| Model | 256×256 (s) | ÷ the trunk's pass | 1024×768 (GB) | 4000×3000 (GB) |" + "\n|" + " --- |" * 5
    )
    for name in NAMES:
        seconds = in_a_new_process(times, name)
        peaks = (in_a_new_process(peak_gigabytes, name, size) for size in ((768, 1024), (3000, 4000)))
        figures = (seconds["all"], seconds["all"] / seconds["trunk"], *peaks)
        print(f"| `{name}` | " + " | ".join(f"{figure:.2f}" for figure in figures) + " |", flush=True)
