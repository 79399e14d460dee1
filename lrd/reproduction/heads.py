"""Table 8 on MNIST: the head's rank, up to the 32 that the paper could not train, and our template head."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from torch import Tensor

from lrd.distributions.gaussian import LowRankGaussian
from lrd.model import Model
from lrd.reproduction import published, text
from lrd.reproduction.lab import DIGITS, Lab, nll_row, with_architecture
from lrd.reproduction.text import Claim, Record, TextTable

NEEDS = ("mnist",)
_HEADS = [("convolution", rank) for rank in (4, 8, 16, 32)] + [("templates", 64), ("templates", 256)]
_COLUMNS = (256, 64, 32, 16)
_STEPS, _EXAMPLES = 1500, 300


def with_head(lab: Lab, kind: str = "convolution", rank: int = 8) -> Model:
    """A digit model with the given head; by default, the paper's."""
    recipe = replace(with_architecture(DIGITS, rank=rank), steps=_STEPS)
    if kind == "convolution":
        recipe = replace(with_architecture(recipe, templates=0), schedule="staged")
    return lab.trained(f"{kind}-{rank}", recipe)


def _truncations(model: Model, rank: int, x: Tensor, seed: int) -> Iterator[tuple[int, LowRankGaussian]]:
    """The prediction by its number of columns, where 0 is the diagonal head's."""
    joint, diagonal = (each.joint for each in model.predict_both(x, seed=seed))
    yield 0, diagonal
    for columns in (columns for columns in _COLUMNS if columns <= max(rank, 64)):
        joint = joint.truncate(columns)  # truncating in steps equals truncating at once
        yield columns, joint


def measure(lab: Lab) -> Record:
    rows = []
    for kind, rank in _HEADS:
        model = with_head(lab, kind, rank)
        nlls = lab.digit_nlls(_EXAMPLES, partial(_truncations, model, rank))
        diagonal = nlls.pop(0)
        for columns, values in nlls.items():
            rows.append({"head": kind, "rank": rank, "kept": columns} | nll_row(values, diagonal))
    return {"examples": len(diagonal), "steps": model.card["training"]["steps"], "rows": rows}


def tables(record: Record) -> list[TextTable]:
    rows = [
        {"Columns kept": str(row["kept"]), "Head": row["head"], "Its rank": str(row["rank"])}
        | text.likelihood_cells(published.HEADS.get((row["rank"], row["kept"])), row["nll"], row["gain"])
        for row in sorted(record["rows"], key=lambda row: row["kept"])
    ]
    note = (
        f"One MC dropout network for each head, of {record['steps']:,} steps, on {record['examples']:,} test "
        "digits at T = 64. A convolution is the paper's head, and the shipped digit models have templates of "
        "rank 64. A gain is over the same network's diagonal head."
    )
    return [TextTable("Table 8: the head's rank", note, rows)]


def claims(record: Record) -> list[Claim]:
    rows = [row for row in record["rows"] if (row["head"], row["kept"]) == ("convolution", 64)]
    means = [row["nll"]["mean"] for row in rows]
    listed = ", ".join(f"{text.whole(row['nll']['mean'])} at rank {row['rank']}" for row in rows)
    medians = " → ".join(text.whole(row["nll"]["median"]) for row in rows)
    return [
        Claim(
            "A head with more columns gives a better likelihood.",
            means == sorted(means, reverse=True),
            f"With 64 columns kept, the mean NLL is {listed}. A few costly digits weigh on a mean: the "
            f"median goes {medians}.",
            f"NLL {' → '.join(map(text.whole, means))}",
            "It holds for the median. A few costly digits weigh on the mean.",
        ),
        Claim(
            "A head of rank 32 is unstable in training.",
            False,  # a run whose loss is ever not finite stops, and leaves no record
            "Every step's loss and gradient were finite, as they were for templates of rank 256.",
            f"Stable for {record['steps']:,} steps",
            "The paper trains for 60,000 steps.",
            is_testable=False,
        ),
    ]
