"""Table 8 on MNIST: the head's rank, up to the 32 that the paper could not train, and our template head."""

from dataclasses import replace

from lrd.model import Model
from lrd.reproduction import published, text
from lrd.reproduction.lab import DIGITS, Lab, describe, gain, varied
from lrd.reproduction.text import Claim, Record, TextTable

NEEDS = ("mnist",)
_HEADS = [("convolution", rank) for rank in (4, 8, 16, 32)] + [("templates", 64), ("templates", 256)]
_KEPT = (256, 64, 32, 16)
_STEPS, _EXAMPLES = 1500, 300


def with_head(lab: Lab, kind: str = "convolution", rank: int = 8) -> Model:
    """A digit model with the given head; by default, the paper's."""
    recipe = replace(varied(DIGITS, rank=rank), steps=_STEPS)
    if kind == "convolution":
        recipe = replace(varied(recipe, templates=0), schedule="staged")
    return lab.trained(f"{kind}-{rank}", recipe)


def measure(lab: Lab) -> Record:
    nlls: dict[tuple[str, int, int], list[float]] = {}
    for kind, rank in _HEADS:
        model = with_head(lab, kind, rank)
        for number, (x, truth) in enumerate(lab.test_digits(_EXAMPLES)):
            joint, diagonal = (each.joint for each in model.predict_both(x, seed=lab.seed + number))
            target = model.task.select(truth)
            nlls.setdefault((kind, rank, 0), []).append(-float(diagonal.log_prob(target)))
            for kept in (kept for kept in _KEPT if kept <= max(rank, 64)):
                joint = joint.truncate(kept)  # the strongest of the strongest are the strongest of all
                nlls.setdefault((kind, rank, kept), []).append(-float(joint.log_prob(target)))
    rows = [
        {"head": kind, "rank": rank, "kept": kept, "nll": describe(values)}
        | {"gain": gain(nlls[kind, rank, 0], values)}
        for (kind, rank, kept), values in nlls.items()
        if kept
    ]
    return {
        "examples": len(nlls["convolution", 8, 64]),
        "steps": model.card["training"]["steps"],
        "rows": rows,
    }


def tables(record: Record) -> list[TextTable]:
    rows = [
        {
            "Columns kept": str(row["kept"]),
            "Head": row["head"],
            "Its rank": str(row["rank"]),
            "Paper, base 10": text.as_published(published.HEADS.get((row["rank"], row["kept"]))),
            "Here, base 10": text.in_base_10(row["nll"]),
            "Mean, nats": text.whole(row["nll"]["mean"]),
            "Median, nats": text.whole(row["nll"]["median"]),
            "Gain, nats": text.with_error(row["gain"]),
            "Median gain": text.whole(row["gain"]["median"]),
        }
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
        ),
        Claim(
            "A head of rank 32 is unstable in training.",
            False,  # a run whose loss is ever not finite stops, and leaves no record
            "Every step's loss and gradient were finite, as they were for templates of rank 256.",
        ),
    ]
