"""Whether the two kinds of uncertainty behave as their names say, as data shrinks and as noise is added."""

from dataclasses import replace

import numpy as np
import torch

from lrd.data.examples import Example, Examples
from lrd.model import Model
from lrd.reproduction.lab import DIGITS, Lab, to_digits, with_architecture
from lrd.reproduction.methods import METHODS
from lrd.reproduction.text import Claim, OurClaim, Record, TextTable

NEEDS = ("mnist",)
_SMALL = replace(with_architecture(DIGITS, rank=16, members=3), steps=500)
_SIZES, _NOISES = (500, 5000, 50_000), (0.1, 0.2)
_EXAMPLES, _SAMPLES = 200, 16


def noisy(examples: Examples, count: int, sd: float, seed: int) -> Examples:
    """The first `count` examples, each with its own fixed Gaussian noise on the true output."""

    def read(index: int) -> Example:
        x, truth = examples[index]
        noise = np.random.default_rng([seed, index]).standard_normal(truth.shape, np.float32)
        return x, truth + sd * torch.from_numpy(noise)

    part = read if sd else examples.__getitem__, range(min(count, len(examples)))
    return Examples([part], examples.digests)


def _variances(model: Model, lab: Lab) -> Record:
    found = []
    for number, (x, truth) in enumerate(lab.test_digits(_EXAMPLES)):
        u = model.predict(x, _SAMPLES, None, lab.seed + number)
        squared_error = (model.task.select(truth) - u.epistemic.mean.cpu()).square()
        found.append([float(t.mean()) for t in (u.aleatoric.variance, u.epistemic.variance, squared_error)])
    means = zip(("aleatoric", "epistemic", "squared_error"), map(to_digits, np.mean(found, 0)), strict=True)
    return dict(means) | {"examples": len(found)}


def measure(lab: Lab) -> Record:
    runs = [(method, size, 0.0) for method in ("dropout", "ensemble") for size in _SIZES]
    digits, rows = lab.open("mnist")["train"], []
    for method, size, sd in runs + [("dropout", _SIZES[-1], sd) for sd in _NOISES]:
        examples = noisy(digits, size, sd, lab.seed)
        model = lab.trained(f"{method}-{size}-{sd}", with_architecture(_SMALL, method=method), examples)
        rows.append(
            {"method": method, "training_examples": len(examples), "noise": sd} | _variances(model, lab)
        )
    return {"steps": model.card["training"]["steps"], "members": _SMALL.architecture.members, "rows": rows}


def series(record: Record) -> dict[str, list[Record]]:
    """The rows of each method by growing data, and those of MC dropout by growing noise."""
    rows, count = record["rows"], len(_SIZES)
    return {
        "dropout": rows[:count],
        "ensemble": rows[count : 2 * count],
        "noise": [rows[count - 1], *rows[2 * count :]],
    }


def tables(record: Record) -> list[TextTable]:
    rows = [
        {
            "Weights": METHODS[row["method"]],
            "Training digits": f"{row['training_examples']:,}",
            "Noise sd": f"{row['noise']:g}",
            "Aleatoric": f"{row['aleatoric']:.4f}",
            "Epistemic": f"{row['epistemic']:.5f}",
            "Squared error": f"{row['squared_error']:.4f}",
        }
        for row in record["rows"]
    ]
    note = (
        f"The mean variance of a pixel on {record['rows'][0]['examples']} clean test digits, beside the "
        f"mean's true squared error. Every network had {record['steps']} steps, and an ensemble has "
        f"{record['members']}. The noise is added to the training targets."
    )
    return [TextTable("Less data, and more noise", note, rows)]


def claims(record: Record) -> list[Claim]:
    found, result = series(record), []
    for method, name in (("dropout", "MC dropout's"), ("ensemble", "An ensemble's")):
        values, (few, *_, many) = [row["epistemic"] for row in found[method]], found[method]
        result.append(
            OurClaim(
                f"{name} epistemic variance falls with more training data.",
                values == sorted(values, reverse=True),
                f"From {few['training_examples']:,} to {many['training_examples']:,} digits it falls "
                f"{values[0] / values[-1]:.1f}-fold. With the fewest, the total variance is "
                f"{(few['aleatoric'] + few['epistemic']) / few['squared_error']:.0%} of the true squared "
                "error.",
            )
        )
    clean, *others = found["noise"]
    rises = [row["aleatoric"] - clean["aleatoric"] for row in others]
    listed = " and ".join(
        f"{rise:.3f} for {row['noise'] ** 2:.3f}" for rise, row in zip(rises, others, strict=True)
    )
    claim = "Aleatoric variance rises with noise in the data."
    return [*result, OurClaim(claim, 0 < rises[0] < rises[1], f"It rises by {listed} of added variance.")]
