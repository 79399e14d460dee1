"""`lrd.fit` with its default settings on real problems, against a diagonal head and the residuals' PCA.

python benchmarks/lrd_fit.py --sea sea-temperature.npz --faces congress64.npz --mnist FOLDER --co2
"""

import argparse
import itertools
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional

import lrd
from lrd import exploring
from lrd.storage.shipped import ASSETS
from lrd.tasks.opening import open_data

LEVEL, REGIONS = 0.9, 40
PCA_RANKS = (2, 4, 8, 16, 32, 64, 100, 128, 256)


class Problem(NamedTuple):
    network: Callable[[Tensor], Tensor]
    inputs: Tensor
    targets: Tensor
    splits: list[tuple[Tensor, Tensor]]
    """The examples to fit on, and those to test on."""


def in_order(fitted: int, total: int) -> list[tuple[Tensor, Tensor]]:
    return [(torch.arange(fitted), torch.arange(fitted, total))]


def sea(path: Path) -> Problem:
    """Next month's temperature is this month's. Each third of the months is tested in turn."""
    kelvin = torch.from_numpy(np.load(path)["kelvin"]).float()
    months = torch.arange(len(kelvin) - 1)
    splits = [(months[~torch.isin(months, tested)], tested) for tested in months.tensor_split(3)]
    return Problem(lambda x: x, kelvin[:-1], kelvin[1:], splits)


def faces(path: Path) -> Problem:
    """Bicubic enlargement of grey portraits from 16×16 to 64×64, with one picture of each person."""
    held = np.load(path)
    people = np.random.default_rng(0).permutation(np.unique(held["id"], return_index=True)[1])[:500]
    sharp = torch.from_numpy(held["images"][people]).float().mean(-1)[:, None] / 255

    def enlarge(x: Tensor) -> Tensor:
        return functional.interpolate(x, scale_factor=4, mode="bicubic")

    return Problem(enlarge, functional.avg_pool2d(sharp, 4), sharp, in_order(350, 500))


def digits(path: Path) -> Problem:
    """The mean of the shipped U-Net that inpaints digits, on test digits."""
    model = lrd.load("mnist-inpainting", method="none")
    x, whole = open_data([path], model.task)["test"].batch(range(1500))

    def inpaint(x: Tensor) -> Tensor:
        return model.networks[0](x).loc.view(-1, *model.task.predicted_shape)

    return Problem(inpaint, model.task.visible(x), whole[:, :, :20], in_order(1000, 1500))


def co2(_: object) -> Problem:
    """Mauna Loa's next 26 weeks, as the same weeks a year before plus the last year's rise."""
    table = pd.read_csv(ASSETS / "tables" / "co2.csv", index_col="date", parse_dates=True)
    weekly = table["co2_ppm"].asfreq("7D")
    known, filled = (torch.tensor(s.to_numpy()).unfold(0, 104 + 26, 2) for s in (weekly, weekly.ffill()))

    def forecast(x: Tensor) -> Tensor:
        return x[:, 52:78] + (x[:, 96:] - x[:, 44:52]).mean(1, keepdim=True)

    fitted = 2 * len(known) // 3
    splits = [(torch.arange(fitted), torch.arange(fitted + 13, len(known)))]  # no target week is in both
    return Problem(forecast, filled[:, :104], known[:, 104:], splits)


def pca_models(errors: Tensor) -> Iterator[lrd.LowRankGaussian]:
    """Probabilistic PCA of (n, S) errors: centred or not, at several ranks, and with several diagonals."""
    known = ~errors.isnan().all(0)
    for centre in (torch.zeros(errors.shape[1]).double(), errors.nanmean(0).nan_to_num()):
        rows = (errors - centre).nan_to_num() / len(errors) ** 0.5
        _, values, vectors = torch.linalg.svd(rows, full_matrices=False)
        for rank in (rank for rank in PCA_RANKS if rank < 2 * len(values)):
            factor = vectors[:rank].T * values[:rank]
            rest = (rows.square().sum(0) - factor.square().sum(1)).clamp_min(0)
            for evenness, multiple in itertools.product((0.001, 0.1, 1), (1, 1.5, 3)):
                diag = multiple * torch.lerp(rest, rest[known].mean(), evenness) + 1e-12
                yield lrd.LowRankGaussian(centre, factor, diag)


def pca_nll(fitted: Tensor, tested: Tensor) -> Tensor:
    """The PCA's settings are those that do best on the tested errors, which favours it."""
    nlls = (-model.log_prob(tested, missing="marginalize") for model in pca_models(fitted))
    return min(nlls, key=torch.mean)


def boxes(known: Tensor, rng: np.random.Generator) -> Tensor:
    """Weights that average the known entries of random boxes, with sides of a tenth to a half."""
    masks = torch.zeros(REGIONS, *known.shape)
    for mask in masks:
        sides = [int(np.ceil(side * rng.uniform(0.1, 0.5))) for side in known.shape]
        corner = [rng.integers(whole - side + 1) for whole, side in zip(known.shape, sides, strict=True)]
        mask[tuple(slice(start, start + side) for start, side in zip(corner, sides, strict=True))] = 1
    masks = (masks * known)[(masks * known).flatten(1).any(1)]
    return masks / masks.flatten(1).sum(1).view(-1, *(1,) * known.ndim)


def measure(problem: Problem) -> dict[str, float]:
    rng, rows, pca, seconds, ranks = np.random.default_rng(0), [], [], [], []
    with torch.no_grad():
        errors = (problem.targets - problem.network(problem.inputs)).flatten(1).double()
    for fitted, tested in problem.splits:
        data, start = (problem.network, problem.inputs[fitted], problem.targets[fitted]), time.process_time()
        model = lrd.fit(*data, progress=False)
        seconds.append(time.process_time() - start)
        ranks.append(model.card["architecture"]["rank"])
        diagonal = lrd.fit(*data, rank=0, progress=False)
        pca.append(pca_nll(errors[fitted], errors[tested]))
        for x, y in zip(problem.inputs[tested], problem.targets[tested], strict=True):
            u, alone, regions = model.predict(x), diagonal.predict(x), boxes(~y.isnan(), rng)
            means = (regions * y.nan_to_num()).flatten(1).sum(1)
            gaussian = exploring.interval(u.joint.linear(regions.flatten(1)), LEVEL)
            independent = exploring.interval(alone.joint.linear(regions.flatten(1)), LEVEL)
            held = [
                float(((low <= means) & (means <= high)).double().mean())
                for low, high in (u.region_interval(regions, LEVEL), gaussian, independent)
            ]
            gaussians = u.joint, alone.joint  # without heavy tails, which the PCA does not have
            rows.append([-float(g.log_prob(y.flatten(), missing="marginalize")) for g in gaussians] + held)
    names = ("NLL", "diagonal head", "held, conformal", "held, Gaussian", "held, diagonal head")
    found = dict(zip(names, np.mean(rows, 0), strict=True))
    found |= {"PCA": float(torch.cat(pca).mean()), "rank": np.mean(ranks)}
    return found | {"seconds": np.mean(seconds), "tested": len(rows)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("sea", "faces", "mnist"):
        parser.add_argument(f"--{name}", type=Path)
    parser.add_argument("--co2", action="store_true")
    args = parser.parse_args()
    for name, problem in {"co2": co2, "sea": sea, "faces": faces, "mnist": digits}.items():
        if given := getattr(args, name):
            found = measure(problem(given))
            print(name, *(f"{key}: {value:.3f}" for key, value in found.items()), sep="; ", flush=True)


if __name__ == "__main__":
    main()
