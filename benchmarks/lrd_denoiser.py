"""Whether `region_interval` follows the input: one model for a denoiser, at each of three noise levels.

python benchmarks/lrd_denoiser.py PICTURES   (a folder or zip of 1,000 photographs or more)
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

import lrd
from lrd.tasks.opening import open_data

NOISES, LEVEL, SIDE, BOX_SIDES = (0.03, 0.1, 0.2), 0.9, 32, (4, 8, 16, 32)
TRAINED, FITTED, TESTED, STEPS = 400, 900, 190, 400


def crops(path: Path) -> dict[str, Tensor]:
    """The middle of each picture, in grey. No picture is in two splits."""
    splits = open_data([path], lrd.Task("colorization", (1, 3 * SIDE, 3 * SIDE), 3))
    counts = {"train": TRAINED + FITTED, "validation": TESTED, "test": TESTED}
    greys = {name: splits[name].batch(range(min(n, len(splits[name]))))[0] for name, n in counts.items()}
    return {name: grey[..., SIDE : 2 * SIDE, SIDE : 2 * SIDE] for name, grey in greys.items()}


def noisy(clean: Tensor, noise: float | None = None) -> Tensor:
    """At one level, or each picture at any of them."""
    levels = torch.tensor(NOISES)[torch.randint(len(NOISES), (len(clean), 1, 1, 1))]
    return clean + (noise or levels) * torch.randn_like(clean)


def trained_denoiser(clean: Tensor) -> Callable[[Tensor], Tensor]:
    """A small network that is not told the noise's level."""
    layers = [part for width in (1, 16, 16, 16) for part in (nn.Conv2d(width, 16, 3, padding=1), nn.ReLU())]
    network = nn.Sequential(*layers, nn.Conv2d(16, 1, 3, padding=1))
    optimiser = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.005, total_steps=STEPS)

    def denoise(x: Tensor) -> Tensor:
        return x + network(x - 0.5)

    for _ in range(STEPS):
        batch = clean[torch.randint(len(clean), (16,))]
        optimiser.zero_grad()
        functional.mse_loss(denoise(noisy(batch)), batch).backward()
        optimiser.step()
        schedule.step()
    return denoise


def held(model: lrd.Model, clean: Tensor, noise: float) -> list[float]:
    """For each of `BOX_SIDES`, the share of the tiling boxes whose mean is in its interval."""
    u, shares = model.predict(noisy(clean, noise)), []
    for side in BOX_SIDES:
        count = SIDE // side
        boxes = functional.interpolate(torch.eye(count**2).view(-1, 1, count, count), SIDE)
        low, high = u.region_interval(boxes[:, None], LEVEL)  # (boxes, pictures)
        means = functional.avg_pool2d(clean, side).flatten(1).T
        shares.append(float(((low <= means) & (means <= high)).double().mean()))
    return shares


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path)
    parser.add_argument("--split", choices=("validation", "test"), default="test")
    args = parser.parse_args()
    torch.manual_seed(0)
    clean = crops(args.pictures)
    trained, fitted = clean["train"][:TRAINED], clean["train"][TRAINED:]
    model = lrd.fit(trained_denoiser(trained), noisy(fitted), fitted, progress=False)
    for noise in NOISES:
        shares = held(model, clean[args.split], noise)
        by_side = ", ".join(f"{side}: {share:.0%}" for side, share in zip(BOX_SIDES, shares, strict=True))
        print(f"noise {noise}: {np.mean(shares):.1%} held; by the box's side, {by_side}", flush=True)


if __name__ == "__main__":
    main()
