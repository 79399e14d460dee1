"""Whether float32 explains Table 3's missing cells: condition numbers, and PyTorch's class against ours."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.distributions import LowRankMultivariateNormal
from torch.nn import functional

from lrd.distributions import blocks
from lrd.distributions.gaussian import LowRankGaussian
from lrd.model import Model
from lrd.reproduction.heads import with_head
from lrd.reproduction.lab import Lab, to_digits
from lrd.reproduction.text import Claim, OurClaim, Record, TextTable, two_digits
from lrd.storage.shipped import shipped_examples

NEEDS = ("mnist",)
_SETTINGS = ((8, None), (16, None), (32, None), (64, None), (64, 64))
_DIGITS, _PICTURES, _ENLARGEMENT = 100, 4, 4
_DIVISORS = (1, 3, 10, 30, 100, 300, 1000)
# The share of its test images on which the paper got no likelihood, by the task and T.
_LOST = {("face-colorization", 64): "over 10 %", ("face-colorization", 32): "under 10 %"}
_LOST |= {("optical-flow", samples): "under 10 %" for samples in (32, 64)}


def _enlarged(values: Tensor, shape: tuple[int, ...], times: int) -> Tensor:
    """(S, K) values as those of a picture that is `times` as high and as wide."""
    pictures = functional.interpolate(values.T.reshape(-1, *shape), scale_factor=times, mode="bilinear")
    return pictures.flatten(1).T.contiguous()


def _cases(lab: Lab) -> Iterator[tuple[str, Model, list[tuple[Tensor, Tensor]], int]]:
    yield "mnist-inpainting", with_head(lab), list(lab.test_digits(_DIGITS)), 1
    for name in ("face-colorization", "optical-flow"):
        model = lab.shipped(name)
        samples = list(shipped_examples(name).values())[: lab.count(_PICTURES)]
        examples = [(each.input, each.truth) for each in samples]
        for times in (1, _ENLARGEMENT):
            if model.task.size * times**2 <= lab.largest:
                yield name, model, examples, times


def _by_pytorch(loc: Tensor, factor: Tensor, diag: Tensor, value: Tensor) -> float:
    """Its float32 log density, or infinity if it gives none."""
    try:
        found = LowRankMultivariateNormal(loc, factor, diag, validate_args=False).log_prob(value)
    except torch.linalg.LinAlgError:
        return math.inf
    return float(found) if found.isfinite() else math.inf


def compare(loc: Tensor, factor: Tensor, diag: Tensor, value: Tensor) -> dict[str, float]:
    """Two condition numbers, and float32 errors in nats: infinite where there is no result."""
    exact = float(LowRankGaussian(loc.double(), factor.double(), diag.double()).log_prob(value.double()))
    capacitance = 1 + torch.linalg.eigvalsh(blocks.gram(factor, blocks.widen(diag).rsqrt())).clamp_min(0)
    ours = LowRankGaussian(loc, factor, diag)
    return {
        "covariance": float((ours.directions(1).singular_values[0] ** 2 + diag.max()) / diag.min()),
        "capacitance": float(capacitance[-1] / capacitance[0]),
        "torch": abs(_by_pytorch(loc, factor, diag, value) - exact),
        "lrd": abs(float(ours.log_prob(value)) - exact),
    }


def breaking_point(loc: Tensor, factor: Tensor, diag: Tensor, value: Tensor, below: float) -> float:
    """The least divisor of D under `below`, at which PyTorch gives no result."""
    tried = (divisor for divisor in _DIVISORS if divisor < below)
    return next((d for d in tried if math.isinf(_by_pytorch(loc, factor, diag / d, value))), below)


def measure(lab: Lab) -> Record:
    rows = []
    for name, model, examples, times in _cases(lab):
        for samples, rank in _SETTINGS:
            found, breaks = [], math.inf
            for number, (x, truth) in enumerate(examples):
                g = model.predict(x, samples, rank, lab.seed + number).joint
                parts = g.loc[:, None], g.cov_factor, g.cov_diag[:, None], model.task.select(truth)[:, None]
                loc, factor, diag, value = (
                    _enlarged(t.cpu(), model.task.predicted_shape, times) for t in parts
                )
                arguments = loc[:, 0], factor, diag[:, 0], value[:, 0]
                found.append(compare(*arguments))
                breaks = breaking_point(*arguments, below=breaks)
            finite = {key: [each[key] for each in found if np.isfinite(each[key])] for key in found[0]}
            rows.append(
                {"task": name, "size": len(loc), "enlarged": times > 1, "samples": samples, "columns": g.rank}
                | {
                    "truncated": bool(rank),
                    "examples": len(found),
                    "failures": len(found) - len(finite["torch"]),
                }
                | {"breaks_at": None if math.isinf(breaks) else breaks}
                | {key: to_digits(max(values), 3) if values else None for key, values in finite.items()}
            )
    return {"rows": rows}


def tables(record: Record) -> list[TextTable]:
    rows = [
        {
            "Task": row["task"],
            "S": f"{row['size']:,}",
            "T": str(row["samples"]),
            "R": f"{row['columns']}{' by SVD' * row['truncated']}",
            "κ(Σ) at most": two_digits(row["covariance"]),
            "κ(C)": two_digits(row["capacitance"]),
            "PyTorch: error": two_digits(row["torch"]),
            "lrd: error": two_digits(row["lrd"]),
            "PyTorch fails at": f"D ÷ {row['breaks_at']}" if row["breaks_at"] else "not by D ÷ 1000",
            "The paper lost": _LOST.get((row["task"], row["samples"]), "none")
            if row["enlarged"] and not row["truncated"]
            else "none" * (row["enlarged"] or row["task"] == "mnist-inpainting"),
        }
        for row in record["rows"]
    ]
    note = (
        f"The worst case over {record['rows'][0]['examples']} digits, or {record['rows'][-1]['examples']} "
        "sample pictures; the largest sizes are their 64×64 predictions enlarged to 256×256. Errors are "
        "those of a float32 log_prob against float64, in nats. C = I + PᵀD⁻¹P is the matrix that gets "
        "factorised. A model that is surer of each pixel has a smaller D, so we divide D by 1, 3, 10, 30 "
        "and so on until PyTorch's class gives no result."
    )
    return [TextTable("Table 3's missing cells: precision", note, rows)]


def claims(record: Record) -> list[Claim]:
    rows = record["rows"]
    worst = {key: max(row[key] or 0 for row in rows) for key in ("torch", "lrd", "capacitance")}
    largest = [row for row in rows if row["size"] == max(each["size"] for each in rows)]
    few, *_, many, truncated = (row["breaks_at"] or math.inf for row in largest)
    failures = sum(row["failures"] for row in rows)
    return [
        Claim(
            "Many columns make the likelihood impossible to evaluate.",
            any(row["lrd"] is None for row in rows),
            f"lrd evaluates every case from float32 parameters, to within {two_digits(worst['lrd'])} nats.",
            f"Every case within {two_digits(worst['lrd'])} nats",
            "We sum in float64. In float32, a sure model fails as the paper's did.",
        ),
        OurClaim(
            "In float32, many columns break the likelihood of our own predictions too.",
            failures > 0,
            f"PyTorch's class fails on {failures} of them, with κ(C) up to "
            f"{two_digits(worst['capacitance'])}. Its results are off by up to "
            f"{two_digits(worst['torch'])} nats.",
        ),
        OurClaim(
            "For a surer model, float32 fails in the paper's pattern: many columns first, the SVD last.",
            many <= few and many < truncated,
            f"At S = {largest[0]['size']:,}, D must shrink {_fold(many)} to break {largest[-2]['columns']} "
            f"columns, {_fold(few)} for {largest[0]['columns']}, and {_fold(truncated)} for 64 by SVD.",
        ),
    ]


def _fold(divisor: float) -> str:
    return f"more than {_DIVISORS[-1]}-fold" if math.isinf(divisor) else f"{divisor}-fold"
