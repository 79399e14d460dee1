"""Beyond the paper: `Model.novelty` on Table 2's images, beside the paper's entropy."""

from collections import defaultdict

import numpy as np

from lrd.reproduction import novelty, published
from lrd.reproduction.lab import Lab
from lrd.reproduction.text import Claim, OurClaim, Record, TextTable
from lrd.scoring import evaluation
from lrd.scoring.familiarity import scores_of

NEEDS = novelty.NEEDS
SCORES = {"novelty": "model.novelty", "entropy": "the paper's joint entropy"}
_CLOTHES_TARGET = 0.97


def measure(lab: Lab) -> Record:
    model = lab.shipped(novelty.NAME)
    assert model.familiarity is not None
    scores: dict[str, dict[str, list[float]]] = defaultdict(dict)
    for name, (data, digits, count, ending) in novelty.SETS.items():
        splits = lab.open(data, digits=digits)
        inputs = (x for x, _ in evaluation.first(splits["test"], lab.count(count)))
        scores["novelty"][name] = scores_of(model.networks[0], model.familiarity, inputs).tolist()
        report = lab.evaluated(f"{novelty.NAME}/dropout{ending}", model, splits, count)
        scores["entropy"][name] = report["per_example"]["entropy"]["joint"]

    rows = [{"score": score} | novelty.separations(values) for score, values in scores.items()]
    return {
        "examples": {name: len(values) for name, values in scores["novelty"].items()},
        "rows": rows,
        "percentiles": {
            name: np.percentile(values, range(101)).round(4).tolist()
            for name, values in scores["novelty"].items()
        },
    }


def tables(record: Record) -> list[TextTable]:
    rows = [
        {
            "Score": SCORES.get(row["score"], row["score"]),
            "2s: AUC": "{auc:.3f} ± {auc_error:.3f}".format(**row["twos"]),
            "2s: KS": f"{row['twos']['ks']:.3f}",
            "Clothes: AUC": "{auc:.3f} ± {auc_error:.3f}".format(**row["fashion"]),
            "Clothes: KS": f"{row['fashion']['ks']:.3f}",
        }
        for row in record["rows"]
    ]
    note = (
        f"The MC dropout network that never saw a 2, on {novelty.set_sizes(record)}. Every "
        "score reads the bottom 8 rows alone. The errors are by bootstrap."
    )
    return [TextTable("A novelty score beside the entropy", note, rows)]


def claims(record: Record) -> list[Claim]:
    ours, *_, entropy = record["rows"]
    *_, auc, ks = published.NOVELTY["dropout", "joint"]
    return [
        OurClaim(
            f"The novelty score passes the paper's AUC of {auc} and KS of {ks} on unseen 2s.",
            ours["twos"]["auc"] > auc and ours["twos"]["ks"] > ks,
            "The AUC is {auc:.3f} ± {auc_error:.3f} and the KS {ks:.3f}. ".format(**ours["twos"])
            + "The entropy's are {auc:.3f} and {ks:.3f}.".format(**entropy["twos"]),
        ),
        OurClaim(
            f"The novelty score tells clothes from digits with an AUC above {_CLOTHES_TARGET}.",
            ours["fashion"]["auc"] > _CLOTHES_TARGET,
            "The AUC is {auc:.3f} ± {auc_error:.3f}. ".format(**ours["fashion"])
            + f"The entropy's is {entropy['fashion']['auc']:.3f}.",
        ),
    ]
