"""`log_prob` as a loss, forward and backward, against PyTorch's class and against the machine's limits.

python benchmarks/lrd_loss.py [race] [precision] [step] [--device cuda]
"""

import argparse
import statistics
from collections.abc import Callable
from functools import partial

import torch
from lrd_gaussian import SIZE, oracle, problem, row
from torch import Tensor
from torch.distributions import LowRankMultivariateNormal

from lrd import LowRankGaussian
from lrd.families.presets import PRESETS
from lrd.reproduction.timing import best_times, peak_bytes
from lrd.training.optimisers import muon_and_adam

BATCHES = [(256, 560), (64, 4096), (8, 12_288), (16, 49_152), (16, 196_608)]
RANKS = [8, 16, 64]
Call = Callable[[], object]


def times(calls: dict[str, Call], rounds: int, device: torch.device) -> dict[str, float]:
    """Seconds for each, until the device has finished."""

    def finished(call: Call) -> None:
        call()
        if device.type == "cuda":
            torch.cuda.synchronize()

    return best_times({name: partial(finished, call) for name, call in calls.items()}, rounds)


def memory(call: Call, device: torch.device) -> int:
    if device.type == "cpu":
        return peak_bytes(call)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    call()
    return torch.cuda.max_memory_allocated() - before


def limits(device: torch.device) -> tuple[float, float]:
    """Bytes read and written a second by a large copy, and operations a second of a large float64 product."""
    source, target = torch.rand(2, 1 << 27, device=device)
    side = 2048 if device.type == "cpu" else 8192
    matrix = torch.rand(side, side, dtype=torch.float64, device=device)
    seconds = times({"copy": lambda: target.copy_(source), "product": lambda: matrix @ matrix}, 5, device)
    return 2 * source.nbytes / seconds["copy"], 2 * side**3 / seconds["product"]


def parameters(batch: int, size: int, rank: int, by_columns: bool, device: torch.device) -> list[Tensor]:
    """A mean, a factor, a diagonal and a value. A convolution gives its factor column by column."""
    normal = partial(torch.randn, generator=torch.Generator(device).manual_seed(0), device=device)
    factor = (normal(batch, rank, size).mT if by_columns else normal(batch, size, rank)).mul_(0.1)
    return [normal(batch, size), factor, 0.01 * normal(batch, size).exp(), normal(batch, size)]


def gradients(family: type, loc: Tensor, factor: Tensor, diag: Tensor, value: Tensor) -> None:
    learned = [tensor.detach().requires_grad_() for tensor in (loc, factor, diag)]
    family(*learned).log_prob(value).mean().backward()


def race(device: torch.device, by_columns: bool) -> None:
    bandwidth, rate = limits(device)
    print(
        f"\nA copy moves {bandwidth / 1e9:,.0f} GB/s, and a float64 product runs at {rate / 1e9:,.0f} GFLOP/s"
    )
    rivals = {"float32": torch.float32} | ({"float64": torch.float64} if device.type == "cuda" else {})
    row("batch × S", "R", "lrd (ms)", "limit (ms)", *(f"torch {name} ÷ lrd" for name in rivals), "memory / P")
    ratios: dict[str, list[float]] = {name: [] for name in rivals}
    for (batch, size), rank in ((shape, rank) for shape in BATCHES for rank in RANKS):
        given = parameters(batch, size, rank, by_columns, device)
        calls: dict[str, Call] = {"lrd": partial(gradients, LowRankGaussian, *given)}
        for name, dtype in rivals.items():
            calls[name] = partial(gradients, LowRankMultivariateNormal, *(part.to(dtype) for part in given))
        rounds = 30 if device.type == "cuda" else 7 if given[1].numel() < 2e7 else 2
        seconds = times(calls, rounds, device)
        # Every input is read for the value and again for the gradients, which are written once.
        moved, operations = 3 * sum(part.nbytes for part in given), 3 * batch * size * rank**2
        limit = max(moved / bandwidth, operations / rate)
        for name in rivals:
            ratios[name].append(seconds[name] / seconds["lrd"])
        ours, theirs = (memory(calls[name], device) / given[1].nbytes for name in ("lrd", "float32"))
        cells = [f"{found[-1]:.1f}" for found in ratios.values()] + [f"{ours:.1f} against {theirs:.1f}"]
        row(f"{batch} × {size:,}", rank, f"{seconds['lrd'] * 1e3:.2f}", f"{limit * 1e3:.2f}", *cells)
    for name, found in ratios.items():
        mean = statistics.geometric_mean(found)
        print(f"Against {name}: {mean:.2f}× in the geometric mean, and at least {min(found):.2f}×")


def precision(device: torch.device) -> None:
    print(f"\nThe error in nats at S = {SIZE:,} and R = 64, with gradients")
    given = problem(SIZE, 64)
    truth, (loc, factor, diag, value) = oracle(*given), (part.to(device).requires_grad_() for part in given)
    for family in (LowRankGaussian, LowRankMultivariateNormal):
        row(family.__name__, f"{abs(family(loc, factor, diag).log_prob(value).item() - truth):.2g}")


def step(device: torch.device) -> None:
    recipe = PRESETS["paper-face-colorization"]
    task, variance = recipe.task, recipe.architecture.reference_variance
    network = recipe.architecture.build(task).to(device)
    kernels = [weight for weight in network.trunk.parameters() if weight.ndim == 4]
    optimisers = muon_and_adam(network, kernels, recipe.learning_rate, 0.05)
    x = torch.rand(recipe.batch_size, *task.input_shape, device=device)
    target, noise = torch.rand(recipe.batch_size, task.size, device=device), torch.Generator()

    def whole(progress: float) -> None:
        network.zero_grad()
        task.likelihood.loss(network(x, noise), target, progress, recipe.schedule, variance).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        for optimiser in optimisers:
            optimiser.step()

    def loss_alone(progress: float) -> None:
        learned = tuple(part.detach().requires_grad_() for part in output)
        task.likelihood.loss(learned, target, progress, recipe.schedule, variance).backward()

    with torch.no_grad():
        output = network(x, noise)
    print(f"\nA step of paper-face-colorization, on a batch of {recipe.batch_size}")
    row("progress", "step (ms)", "loss (ms)", "share")
    for progress in (0.4, 0.9):
        calls: dict[str, Call] = {"step": partial(whole, progress), "loss": partial(loss_alone, progress)}
        total, loss = times(calls, 10 if device.type == "cuda" else 2, device).values()
        row(progress, f"{total * 1e3:.1f}", f"{loss * 1e3:.1f}", f"{loss / total:.0%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["race", "precision"])
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--by-columns", action="store_true", help="lay the factor out as a convolution does")
    args = parser.parse_args()
    name = (
        torch.cuda.get_device_name() if args.device.type == "cuda" else f"{torch.get_num_threads()} threads"
    )
    print(f"torch {torch.__version__}, {name}")
    parts = {"race": partial(race, by_columns=args.by_columns), "precision": precision, "step": step}
    for part in args.parts:
        parts[part](args.device)
