"""Many rows and many questions: against GPyTorch's SGPR, against the number of rows, and against a loop.

OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/utpa_gp_scale.py [sgpr] [rows] [batch]
"""

import re
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.resources import files
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

import utpa_sim as ut
from utpa_sim import gp

Rows = tuple[np.ndarray, np.ndarray]
PEER_STEPS = 200


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return call(), time.process_time() - start


def concrete() -> Rows:
    table = np.loadtxt(
        str(files("uncertainty_lab_assets") / "tables" / "concrete.csv"), delimiter=",", skiprows=1
    )
    return table[:, :-1], table[:, -1]


def robot_arm(rows: int) -> Rows:
    """The reach of a plane arm of four links, from their lengths and angles, with noise of sd 0.05."""
    rng = np.random.default_rng(0)
    lengths, angles = rng.uniform(0, 1, (rows, 4)), rng.uniform(0, np.pi, (rows, 4))
    reach = np.abs(np.sum(lengths * np.exp(1j * angles.cumsum(axis=1)), axis=1))
    return np.hstack([lengths, angles]), reach + rng.normal(0, 0.05, rows)


def ours(train: Rows, points: np.ndarray, inducing: int) -> Rows:
    kernel = gp.SquaredExponential(1, [1.0] * points.shape[1])
    return (
        gp.GaussianProcess(kernel, 0.1, inducing=inducing).fit(*train).optimize().predict(points, noisy=True)
    )


def sgpr(optimiser: str, train: Rows, points: np.ndarray, inducing: int) -> Rows:
    """The same kernel and start, in float64. The inducing points start at random rows, and are learned."""
    import gpytorch
    import torch

    x, y = map(torch.tensor, train)

    class Model(gpytorch.models.ExactGP):
        def __init__(self) -> None:
            super().__init__(x, y, gpytorch.likelihoods.GaussianLikelihood())
            kernel = gpytorch.kernels.ScaleKernel(gpytorch.kernels.RBFKernel(ard_num_dims=x.shape[1]))
            kernel.outputscale, kernel.base_kernel.lengthscale, self.likelihood.noise = 1.0, 1.0, 0.1
            self.kernel = gpytorch.kernels.InducingPointKernel(kernel, x[:inducing].clone(), self.likelihood)

        def forward(self, rows: torch.Tensor) -> Any:
            return gpytorch.distributions.MultivariateNormal(rows.new_zeros(len(rows)), self.kernel(rows))

    model = Model().double()
    bound = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)

    def loss() -> torch.Tensor:
        model.zero_grad()
        value = -bound(model(x), y)
        value.backward()
        return value.detach()

    if optimiser == "Adam":
        adam = torch.optim.Adam(model.parameters(), lr=0.1)
        for _ in range(PEER_STEPS):
            adam.step(loss)
    else:
        options = {"max_iter": PEER_STEPS, "max_eval": PEER_STEPS, "line_search_fn": "strong_wolfe"}
        torch.optim.LBFGS(model.parameters(), **options).step(loss)
    model.eval()
    with torch.no_grad():
        parts = [model.likelihood(model(block)) for block in torch.tensor(points).split(500)]
        return torch.cat([p.mean for p in parts]).numpy(), torch.cat([p.variance for p in parts]).numpy()


def against_sgpr() -> None:
    import gpytorch  # noqa: F401  # so that its import is not timed
    import torch

    torch.optim.Adam([torch.zeros(1)])  # The first optimiser imports much more.
    print("| table | inducing points | method | RMSE | log density | CPU time (s) |\n" + "| --- " * 6 + "|")
    for name, (x, y), inducing in (("concrete", concrete(), 128), ("robot arm", robot_arm(15_000), 256)):
        test, train = np.split(np.random.default_rng(0).permutation(len(y)), [len(y) // 5])
        x, unit = (x - x[train].mean(0)) / x[train].std(0), y[train].std()
        y = (y - y[train].mean()) / unit
        methods = {
            "utpa_sim": ours,
            "SGPR, Adam": partial(sgpr, "Adam"),
            "SGPR, L-BFGS": partial(sgpr, "L-BFGS"),
        }
        for method, fit in methods.items():
            (mean, variance), seconds = timed(partial(fit, (x[train], y[train]), x[test], inducing))
            rmse = unit * np.sqrt(np.mean((y[test] - mean) ** 2))
            density = -0.5 * np.mean(
                (y[test] - mean) ** 2 / variance + np.log(2 * np.pi * variance * unit**2)
            )
            figures = f"{rmse:.4g} | {density:.3f} | {seconds:.1f}"
            print(f"| {name}, {len(train):,} rows | {inducing} | {method} | {figures} |", flush=True)


def fit_cost(rows: int, tune: bool) -> str:
    x, y = robot_arm(rows)
    model = gp.GaussianProcess(gp.SquaredExponential(1, 2 * x.std(0)), 0.1, normalize=True)
    model, seconds = timed(lambda: model.fit(x, y).optimize() if tune else model.fit(x, y))
    # Linux's own figure, since getrusage would count the parent's peak too.
    peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6
    task = f"{'fit and optimize' if tune else 'fit'} | {rows:,} | {len(model.inducing_points)}"
    return f"| {task} | {seconds:.1f} | {peak:.0f} |"


def against_rows() -> None:
    print("| task | rows | inducing points | CPU time (s) | peak memory (MB) |\n" + "| --- " * 5 + "|")
    for rows, tune in ((25_000, False), (50_000, False), (100_000, False), (200_000, False), (100_000, True)):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:  # so that each peak is its own
            print(pool.submit(fit_cost, rows, tune).result(), flush=True)


def mean_error(found: list[ut.Distribution], truths: list[ut.Distribution]) -> float:
    return float(np.mean([ut.wasserstein(d, t) / t.std() for d, t in zip(found, truths, strict=False)]))


def against_a_loop() -> None:
    rng, line = np.random.default_rng(0), np.linspace(-9, 9, 300)
    curve = gp.GaussianProcess(gp.Matern(2.5, 1, 2), 0.01).fit(line, np.sin(line))
    plane = rng.uniform(-9, 9, (100, 2))
    surface = gp.GaussianProcess(gp.SquaredExponential(1, 4), 0.01).fit(plane, np.sin(plane.sum(1) / 3))
    ut.warm_up()
    print("| model | r | loop (s) | batch (s) | ratio | error, loop | error, batch |\n" + "| --- " * 7 + "|")
    for name, model, shape, looped_count in (
        ("the paper's, 10 rows", gp.paper_problem().model, 1000, 1000),
        ("a curve of 300 rows", curve, 1000, 200),
        ("100 rows, two uncertain inputs", surface, (1000, 2), 20),
    ):
        inputs = ut.normal(rng.uniform(-5, 5, shape), rng.uniform(0.1, 1, shape))
        points = list(inputs)[:looped_count]
        truths = [gp.propagate(model, x, "quadrature", warn=False) for x in points[:10]]
        for r in (None, 256, 128):
            propagate = partial(gp.propagate, model, r=r, warn=False)
            propagate(points[0]), propagate(inputs[:3])
            looped, loop_seconds = timed(partial(list, map(propagate, points)))
            batched, batch_seconds = timed(partial(propagate, inputs))
            loop_seconds *= 1000 / looped_count
            errors = [f"{mean_error(found, truths):.0e}" for found in (looped, batched)]
            times = f"{loop_seconds:.2f} | {batch_seconds:.2f} | {loop_seconds / batch_seconds:.1f}×"
            print(f"| {name} | {r or 'default'} | {times} | {' | '.join(errors)} |", flush=True)


if __name__ == "__main__":
    parts = {"rows": against_rows, "batch": against_a_loop, "sgpr": against_sgpr}
    for part in sys.argv[1:] or parts:
        parts[part]()
        print()
