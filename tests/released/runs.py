"""The training runs and commands whose files are stored. Each runs in the folder of those files."""

import contextlib
import shlex
from functools import partial

import numpy as np
import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

import lrd

from .programs import output_of
from .values import NETWORKS

TINY = "--size 8 --widths 4,4 --rank 2 --steps 6 --batch-size 4"
DIGITS = f"lrd train mnist-inpainting --data grey.npz {TINY} --templates 1"
PHOTO = "lrd train photo-inpainting --size 64 --widths 8,8,8 --rank 4 --steps 4 --batch-size 1"


def grey_pictures():
    return torch.from_numpy(np.load("grey.npz")["images"][:, None]) / 256


def train(command, folder):
    output_of(f"{command} --out {shlex.quote(str(folder))}")


def fit_residual(folder):
    x = grey_pictures()
    targets = x.flip(-1) / 2 + x.roll(1, 0) / 8
    lrd.fit(NETWORKS["residual"], x, targets, rank=2, steps=50, folder=folder, progress=False)


# For each loop: how to run it into a folder, its steps, and how many of them the stored checkpoint has done.
RUNS = {
    "unet": (partial(train, f"{DIGITS} --checkpoint-every 3"), 6, 3),
    "residual": (fit_residual, 50, 40),
    "photo": (partial(train, f"{PHOTO} --data album --checkpoint-every 2"), 4, 2),
}
EVALUATIONS = {
    "unet": "lrd evaluate models/unet --data grey.npz --limit 4 --samples 4",
    "ensemble": "lrd evaluate models/ensemble --data grey.npz --limit 4 --rank 1,1 --no-diagonal-update",
    "flow": "lrd evaluate models/flow --data colour.npz --limit 3 --samples 4 --expected-weights --rank all",
    "segmentation": "lrd evaluate models/segmentation --data cells.zip --limit 4 --samples 4",
}
PAIR = '"s = a + b; d = a - b; s, d" "a=readings(10.1, 10.3, 10.2, 10.4, 10.2)" "b=uniform(1, 2)" --r 64'
CURVE = "utpa-sim gp table.csv --x dose --y response --y-sd sd --kernel matern52+linear --no-fit --r 64"
UTPA_COMMANDS = {
    "eval": 'utpa-sim eval a*b "a=2 ± 0.1" "b=1 to 2" --correlation a,b=0.5 --r 64 --above 5',
    "budget": f"utpa-sim eval {PAIR} --budget --unit mm",
    "after": 'utpa-sim eval "k * (s - d)" k=3 --after budget.json --r 64',
    "gp": f'{CURVE} --input "2 ± 0.3" --noisy --check --split --above 1.5',
    "reading": 'utpa-sim gp command-model.json --reading "1.2 ± 0.05"',
    "batch": "utpa-sim gp command-model.json --batch table.csv --r 64",
}
REPORT = f"utpa-sim eval {PAIR} --unit mm --title Lengths"


class Killed(BaseException):
    pass


@contextlib.contextmanager
def counting_steps(kill_after=None):
    """Gives a dictionary of the steps that each optimiser has taken. Training stays in float32."""
    steps = {}

    def count(optimiser, *_):
        steps[optimiser] = steps.get(optimiser, 0) + 1
        if kill_after and steps[optimiser] > kill_after:
            raise Killed

    with register_optimizer_step_post_hook(count), pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.cpu, "get_capabilities", dict, raising=False)
        yield steps
