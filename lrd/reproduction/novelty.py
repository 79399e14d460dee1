"""Table 2 and Figure 4: telling unseen 2s, and clothes, from familiar digits."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from lrd.families.presets import PRESETS
from lrd.reproduction import published, text
from lrd.reproduction.lab import Lab, to_digits, with_architecture
from lrd.reproduction.methods import row_names
from lrd.reproduction.text import Claim, Record, TextTable
from lrd.scoring.novelty import auc

NEEDS = ("mnist", "fashion")
NAME = "mnist-inpainting-no-2"
# Each set's data and labels, the most examples to use, and the ending of its evaluation's name.
SETS: dict[str, tuple[str, list[int] | None, int, str]] = {
    "familiar": ("mnist", PRESETS[NAME].digits, 2000, ""),
    "twos": ("mnist", [2], 2000, "-digit-2"),
    "fashion": ("fashion", None, 500, "-fashion"),
}
SCORES = {"entropy": "entropy", "share": "epistemic share", "epistemic": "epistemic variance"}


def separation(familiar: Sequence[float], novel: Sequence[float]) -> dict[str, float]:
    """The chance that a novel image scores above a familiar one, and the largest gap between their CDFs."""
    from scipy import stats  # slow to import, and reading a record does not need it

    def auc_of(*scores: Sequence[float] | np.ndarray) -> float:
        return auc(*(torch.tensor(own, dtype=torch.float64) for own in scores))

    rng = np.random.default_rng(0)
    resampled = [
        auc_of(rng.choice(familiar, len(familiar)), rng.choice(novel, len(novel))) for _ in range(200)
    ]
    ks = stats.ks_2samp(familiar, novel, method="asymp").statistic
    return {
        "auc": round(auc_of(familiar, novel), 4),
        "auc_error": round(float(np.std(resampled)), 4),
        "ks": round(ks, 4),
    }


def separations(scores: Mapping[str, Sequence[float]]) -> Record:
    return {name: separation(scores["familiar"], scores[name]) for name in ("twos", "fashion")}


def set_sizes(record: Record) -> str:
    counts = "{familiar:,} familiar test digits, {twos:,} 2s and {fashion:,} Fashion-MNIST images"
    return counts.format(**record["examples"])


def measure(lab: Lab) -> Record:
    models = {
        "dropout": lab.shipped(NAME),
        "none": lab.trained("no-2", with_architecture(PRESETS[NAME], method="none")),
    }
    found = {
        (method, name): lab.evaluated(
            f"{NAME}/{method}{ending}", model, lab.open(data, digits=digits), count
        )["per_example"]
        for method, model in models.items()
        for name, (data, digits, count, ending) in SETS.items()
    }

    def scores(method: str, form: str, score: str, name: str) -> list[float]:
        each = found[method, name]
        if score == "entropy":
            return each["entropy"][form]
        return np.divide(each["epistemic_variance"], each["variance"] if score == "share" else 1).tolist()

    rows = []
    kinds = [(*key, "entropy") for key in published.NOVELTY] + [("dropout", "joint", s) for s in SCORES][1:]
    for method, form, score in kinds:
        values = {name: scores(method, form, score, name) for name in SETS}
        percentiles = {name: np.percentile(each, range(101)) for name, each in values.items()}
        rows.append(
            {"method": method, "form": form, "score": score}
            | separations(values)
            | {"mean": {name: to_digits(float(np.mean(each)), 5) for name, each in values.items()}}
            | {"percentiles": {name: list(map(to_digits, each)) for name, each in percentiles.items()}}
        )
    return {"examples": {name: len(found["none", name]["variance"]) for name in SETS}, "rows": rows}


def tables(record: Record) -> list[TextTable]:
    rows = []
    for row in record["rows"]:
        is_entropy, means = row["score"] == "entropy", row["mean"]
        theirs = published.NOVELTY[row["method"], row["form"]] if is_entropy else None
        shown = text.whole if is_entropy else "{:.3g}".format
        rows.append(
            row_names(row)
            | {
                "Score": SCORES[row["score"]],
                "Paper: familiar, 2s": f"{shown(theirs[0])}, {shown(theirs[1])}" if theirs else "",
                "Familiar, 2s": f"{shown(means['familiar'])}, {shown(means['twos'])}",
                "Paper: AUC, KS": f"{theirs[2]:.3f}, {theirs[3]:.3f}" if theirs else "",
                "2s: AUC, KS": "{auc:.3f}, {ks:.3f}".format(**row["twos"]),
                "Clothes: AUC, KS": "{auc:.3f}, {ks:.3f}".format(**row["fashion"]),
            }
        )
    note = (
        "The networks never saw a 2. Mean scores and their separation, on "
        f"{set_sizes(record)}. An AUC of 0.5 is chance, and below it the score points the "
        "wrong way. The epistemic share is the part of the total variance that comes from the weight "
        "samples' disagreement."
    )
    return [TextTable("Table 2: unfamiliar images", note, rows)]


def claims(record: Record) -> list[Claim]:
    *others, ours, share, _ = record["rows"]
    twos, aucs = ours["twos"], [row["twos"]["auc"] for row in others]
    *_, stated, ks = published.NOVELTY["dropout", "joint"]
    return [
        Claim(
            f"The entropy finds unseen 2s with an AUC of {stated} and a KS of {ks}.",
            twos["auc"] > stated and twos["ks"] > ks,
            f"The AUC is {twos['auc']:.3f} ± {twos['auc_error']:.3f} (by bootstrap), and the KS "
            f"{twos['ks']:.3f}.",
            f"AUC {twos['auc']:.3f}, KS {twos['ks']:.3f}",
            "These depend on the networks. The paper's train 15 times as long.",
            is_testable=False,
        ),
        Claim(
            "Epistemic uncertainty and correlations together find them best.",
            twos["auc"] > max(aucs),
            f"The other four rows' AUCs run from {min(aucs):.3f} to {max(aucs):.3f}.",
            f"AUC {twos['auc']:.3f}; others {min(aucs):.3f} to {max(aucs):.3f}",
            text.FEW_EPISTEMIC,
            is_testable=False,
        ),
        text.OurClaim(
            "The entropy also flags clothes, at least as well as 2s.",
            ours["fashion"]["auc"] >= twos["auc"],
            f"Its AUC on Fashion-MNIST is {ours['fashion']['auc']:.3f}. The epistemic share gives "
            f"{share['fashion']['auc']:.3f} on clothes and {share['twos']['auc']:.3f} on 2s.",
        ),
    ]
