"""`LowRankGaussian` against torch.distributions and linear_operator, in one run: errors, times and memory.

python benchmarks/lrd_gaussian.py [log_prob] [truncate] [scaling] [--ranks 64 576 1088]
"""

import argparse
import math

import torch
from linear_operator.operators import DiagLinearOperator, LowRankRootLinearOperator
from torch import Tensor
from torch.distributions import LowRankMultivariateNormal

from lrd import LowRankGaussian
from lrd.reproduction.timing import best_times, peak_bytes

SIZE = 3 * 256 * 256
Problem = tuple[Tensor, Tensor, Tensor, Tensor]


def problem(size: int, rank: int) -> Problem:
    """Eight columns repeated with 1 % jitter, as weight samples of a rank-8 head give; D = 1e-4."""
    generator = torch.Generator().manual_seed(0)
    factor = torch.randn(size, rank, generator=generator).mul_(0.001)
    factor.view(size, -1, 8).add_(0.1 * torch.randn(size, 1, 8, generator=generator))
    loc, diag = torch.rand(size, generator=generator), torch.full((size,), 1e-4)
    return loc, factor, diag, LowRankGaussian(loc, factor, diag).sample(generator=generator)


def oracle(loc: Tensor, factor: Tensor, diag: Tensor, value: Tensor) -> float:
    """Float64 Householder QR of [A z; I 0], which squares nothing."""
    size, rank = factor.shape
    scale = diag.double().rsqrt()
    system = torch.cat([factor.double(), (value.double() - loc.double())[:, None]], 1) * scale[:, None]
    triangle = torch.eye(rank, rank + 1, dtype=torch.float64)
    for rows in system.split(16384):
        triangle = torch.linalg.qr(torch.cat([triangle, rows]), mode="r").R
    pivots = triangle.diagonal().abs()
    log_det = 2 * (pivots[:-1].log().sum() - scale.log().sum())
    return -float(log_det + pivots[-1] ** 2 + size * math.log(2 * math.pi)) / 2


def ours(loc: Tensor, factor: Tensor, diag: Tensor, value: Tensor) -> float:
    return float(LowRankGaussian(loc, factor, diag).log_prob(value))


def with_torch(loc: Tensor, factor: Tensor, diag: Tensor, value: Tensor) -> float:
    return float(LowRankMultivariateNormal(loc, factor, diag).log_prob(value))


def with_linear_operator(loc: Tensor, factor: Tensor, diag: Tensor, value: Tensor) -> float:
    covariance = LowRankRootLinearOperator(factor) + DiagLinearOperator(diag)
    distance, log_det = covariance.inv_quad_logdet((value - loc)[:, None], logdet=True)
    return -float(distance + log_det + len(loc) * math.log(2 * math.pi)) / 2


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def log_prob(ranks: list[int]) -> None:
    print(f"\nConstruction and log_prob at S = {SIZE:,}")
    print("| R | implementation | error (nats) | time (ms) | against lrd | extra memory / P |")
    for rank in ranks:
        single = problem(SIZE, rank)
        double = tuple(t.double() for t in single)  # converted outside the clock, in the rivals' favour
        truth, calls, errors = oracle(*single), {}, {}
        for name, function, arguments in (
            ("lrd, float32", ours, single),
            ("torch, float32", with_torch, single),
            ("torch, float64", with_torch, double),
            ("linear_operator, float32", with_linear_operator, single),
            ("linear_operator, float64", with_linear_operator, double),
        ):
            try:
                errors[name] = abs(function(*arguments) - truth)
                calls[name] = lambda f=function, a=arguments: f(*a)
            except RuntimeError as error:
                row(rank, name, f"fails: {type(error).__name__}", "", "", "")
        times = best_times(calls, 9 if rank <= 64 else 3)
        for name, seconds in times.items():
            ratio, memory = seconds / times["lrd, float32"], peak_bytes(calls[name]) / single[1].nbytes
            row(rank, name, f"{errors[name]:.2g}", f"{seconds * 1e3:.0f}", f"{ratio:.2f}×", f"{memory:.2f}")


def truncate() -> None:
    loc, factor, diag, _ = problem(SIZE, 576)
    calls = {
        "lrd": lambda: LowRankGaussian(loc, factor, diag).truncate(64),
        "svd": lambda: torch.linalg.svd(factor, full_matrices=False),
    }
    times = best_times(calls, 2)
    exact = torch.linalg.eigvalsh(factor.double().T @ factor.double()).flip(0)[:64].sqrt()
    found = {"lrd": calls["lrd"]().cov_factor.double().norm(dim=0), "svd": calls["svd"]().S[:64]}
    print("\nTruncation from 576 to 64 columns")
    for name, seconds in times.items():
        error = float((found[name] / exact - 1).abs().max())
        row(name, f"{seconds:.2f} s", f"{seconds / times['lrd']:.1f}×", f"singular values within {error:.1g}")


def scaling() -> None:
    print("\nConstruction and log_prob at R = 64\n| S | time (ms) | ns an entry | extra bytes an entry |")
    for multiple in (1, 2, 5, 10):
        arguments = problem(multiple * SIZE, 64)
        call = {"lrd": lambda a=arguments: ours(*a)}
        seconds, size = best_times(call, 5)["lrd"], multiple * SIZE
        memory = peak_bytes(call["lrd"])
        row(f"{size:,}", f"{seconds * 1e3:.0f}", f"{seconds / size * 1e9:.0f}", f"{memory / size:.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["log_prob", "truncate", "scaling"])
    parser.add_argument("--ranks", type=int, nargs="+", default=[64, 576])
    args = parser.parse_args()
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads")
    for part in args.parts:
        {"log_prob": lambda: log_prob(args.ranks), "truncate": truncate, "scaling": scaling}[part]()
