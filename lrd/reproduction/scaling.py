"""Figure 5: the time and memory of one log-likelihood against S."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.distributions import MultivariateNormal, Normal

from lrd.distributions.gaussian import LowRankGaussian
from lrd.reproduction.lab import Lab, to_digits
from lrd.reproduction.text import Claim, Record, TextTable, two_digits
from lrd.reproduction.timing import best_times, peak_bytes

NEEDS = ()
_SIZES = (560, 2048, 8192, 32_768, 98_304, 196_608)
_LARGEST_FULL = 8192
_ROUNDS = 5


def _forms(size: int, generator: torch.Generator) -> dict[str, tuple[Callable[..., Tensor], Tensor]]:
    """For each form: its log density as a function of its largest parameter, and that parameter."""
    loc, value = torch.randn(2, size, generator=generator)
    diag, factor = torch.ones(size), 0.1 * torch.randn(size, 576, generator=generator)
    narrow = factor[:, :64].contiguous()

    def low_rank(columns: Tensor) -> Tensor:
        return LowRankGaussian(loc, columns, diag, validate_args=False).log_prob(value)

    def full(form: str, matrix: Tensor) -> Tensor:
        return MultivariateNormal(loc, validate_args=False, **{form: matrix}).log_prob(value)

    found: dict[str, tuple[Callable[..., Tensor], Tensor]] = {
        "diagonal": (lambda variance: Normal(loc, variance.sqrt(), False).log_prob(value).sum(), diag),
        "LR+D, R = 64": (low_rank, narrow),
        "LR+D, R = 576": (low_rank, factor),
    }
    if size <= _LARGEST_FULL:
        covariance = narrow @ narrow.T + diag.diag()
        found["full"] = partial(full, "covariance_matrix"), covariance
        found["full, already factorised"] = partial(full, "scale_tril"), torch.linalg.cholesky(covariance)
    return found


def measure(lab: Lab) -> Record:
    rows, generator = [], torch.Generator().manual_seed(lab.seed)
    for size in (size for size in _SIZES if size <= max(lab.largest, _SIZES[1])):
        forms = _forms(size, generator)
        calls = {form: partial(function, parameter) for form, (function, parameter) in forms.items()}
        for form, seconds in best_times(calls, _ROUNDS).items():
            held = forms[form][1].nbytes + peak_bytes(calls[form])
            rows.append({"form": form, "size": size, "seconds": to_digits(seconds), "bytes": held})
    return {"rounds": _ROUNDS, "rows": rows}


def tables(record: Record) -> list[TextTable]:
    forms = dict.fromkeys((row["form"] for row in record["rows"]), "")
    by_size: dict[int, dict[str, str]] = {}
    for row in record["rows"]:
        cells = by_size.setdefault(row["size"], {"S": f"{row['size']:,}"} | forms)
        cells[row["form"]] = f"{two_digits(1e3 * row['seconds'])} ms, {two_digits(row['bytes'] / 1e6)} MB"
    note = (
        "Building a distribution from float32 parameters and taking one log-likelihood: the best of "
        f"{record['rounds']} runs on a CPU, where the paper used a GPU. Memory is the covariance's "
        "parameters plus the peak beyond them. The diagonal and full forms are PyTorch's own, in float32."
    )
    return [TextTable("Figure 5: time and memory", note, list(by_size.values()))]


def claims(record: Record) -> list[Claim]:
    def series(form: str) -> list[Record]:
        return [row for row in record["rows"] if row["form"] == form]

    def exponent(form: str) -> float:
        before, last = series(form)[-2:]
        return math.log(last["bytes"] / before["bytes"]) / math.log(last["size"] / before["size"])

    full = series("full")[-1]
    ours = next(row for row in series("LR+D, R = 64") if row["size"] == full["size"])
    return [
        Claim(
            "Memory is linear in the outputs, where a full covariance is quadratic.",
            exponent("LR+D, R = 64") < 1.2 and exponent("full") > 1.8,
            f"Between the two largest sizes, the exponents are {exponent('LR+D, R = 64'):.2f} and "
            f"{exponent('full'):.2f}. At 256×256×3, a full float32 covariance would take "
            f"{4 * _SIZES[-1] ** 2 / 1e9:.0f} GB.",
            f"Exponents {exponent('LR+D, R = 64'):.2f} and {exponent('full'):.2f}",
        ),
        Claim(
            "LR+D with 64 columns is much cheaper than a full covariance.",
            full["seconds"] > 10 * ours["seconds"],
            f"At S = {full['size']:,} it is {two_digits(full['seconds'] / ours['seconds'])} times as fast, "
            f"in 1/{two_digits(full['bytes'] / ours['bytes'])} of the memory.",
            f"{two_digits(full['seconds'] / ours['seconds'])}× as fast at {full['size']:,} outputs",
        ),
    ]
