"""Beyond the paper: every shipped model's novelty against noise, scribbles and the other tasks' pictures."""

from collections.abc import Iterable, Iterator

import numpy as np
from torch import Tensor

from lrd.data.examples import Examples
from lrd.data.unfamiliar import noise, scribble, shaped_like
from lrd.families.presets import PRESETS
from lrd.model import Model
from lrd.reproduction.lab import DIGITS, Lab
from lrd.reproduction.text import Claim, OurClaim, Record, TextTable
from lrd.scoring.evaluation import spread
from lrd.scoring.familiarity import scores_of
from lrd.scoring.novelty import LEAST_AUC, NoveltyDetector, auc
from lrd.storage.shipped import shipped_examples
from lrd.tasks.opening import open_data

_COLOUR = PRESETS["face-inpainting"].task
# For each data set, a task whose inputs are its whole pictures.
_READERS = {
    "mnist": DIGITS.task,
    "fashion": DIGITS.task,
    "faces": _COLOUR,
    "flowers": _COLOUR,
    "nuclei": PRESETS["nuclei-segmentation"].task,
    "photos": _COLOUR.resized(256, 256),
}
NEEDS = (*_READERS, "unsplash")
_PHOTOGRAPHS = ("photos", "faces", "flowers")
# The data that each model knows, its own first, and how many familiar and unfamiliar pictures to use.
_MODELS = {
    **{
        f"mnist-inpainting/{way}": (("mnist",), 1000, 200)
        for way in ("dropout", "svi", "ensemble", "mixture")
    },
    "mnist-inpainting-no-2/dropout": (("mnist",), 1000, 200),
    "face-inpainting/dropout": (("faces",), 200, 100),
    "face-colorization/dropout": (("faces",), 200, 100),
    "flower-colorization/dropout": (("flowers",), 200, 100),
    "optical-flow/dropout": (("flowers",), 200, 100),
    "nuclei-segmentation/dropout": (("nuclei",), 100, 30),
    **{f"photo-{kind}/dropout": (_PHOTOGRAPHS, 30, 8) for kind in ("colorization", "inpainting", "flow")},
}
_MOST_FLAGGED = 0.1


def _inputs(examples: Examples, count: int) -> list[Tensor]:
    return [x for x, _ in spread(examples, count)]


def _rows(lab: Lab, title: str, pictures: dict[str, list[Tensor]]) -> Iterator[Record]:
    (name, method), (known, most, most_unfamiliar) = title.split("/"), _MODELS[title]
    model, rng = lab.shipped(name, method), np.random.default_rng([lab.seed, 1])
    task, count = model.task, lab.count(most_unfamiliar)
    familiar = {"test": _inputs(lab.open(known[0], task, PRESETS[name].digits)["test"], lab.count(most))}
    if known[0] == "photos":
        others = sum(open_data([lab.data["unsplash"]], task).values(), Examples())
        familiar["unsplash"] = _inputs(others, lab.count(37))
    likes = [familiar["test"][n % len(familiar["test"])] for n in range(count)]
    drawn = {"noise": [noise(x, rng) for x in likes], "scribbles": [scribble(x, rng) for x in likes]}
    unfamiliar = {
        kind: [shaped_like(x, own[n * len(own) // count], len(task.frames)) for n, x in enumerate(likes)]
        for kind, own in (drawn | pictures).items()
        if kind not in known
    }
    samples = {key: each.input for key, each in list(shipped_examples(name).items())[: lab.limit]}
    assert model.familiarity is not None
    yield {"model": title} | _measured(model, model.familiarity.whole, familiar, unfamiliar, samples)
    if model.familiarity.whole.sees_hidden_box and method == "dropout":
        yield {"model": f"{title}, box hidden"} | _measured(
            model, model.familiarity, familiar, unfamiliar, samples
        )


def _measured(
    model: Model,
    detector: NoveltyDetector,
    familiar: dict[str, list[Tensor]],
    unfamiliar: dict[str, list[Tensor]],
    samples: dict[str, Tensor],
) -> Record:
    def scored(inputs: Iterable[Tensor]) -> Tensor:
        return scores_of(model.networks[0], detector, inputs)

    scores = {kind: scored(inputs) for kind, inputs in (familiar | unfamiliar).items()}
    flags = {kind: [detector.flags(score) for score in own.tolist()] for kind, own in scores.items()}
    of_samples = zip(samples, scored(samples.values()).tolist(), strict=True)
    return {
        "gives_verdicts": detector.weakness is None,
        "examples": {kind: len(own) for kind, own in scores.items()},
        "flagged": {kind: sum(own) for kind, own in flags.items()},
        "auc": {kind: round(auc(scores["test"], scores[kind]), 4) for kind in unfamiliar},
        "samples": {key: detector.flags(score) for key, score in of_samples},
    }


def measure(lab: Lab) -> Record:
    pictures = {
        data: _inputs(lab.open(data, task)["test"], lab.count(200)) for data, task in _READERS.items()
    }
    return {"rows": [row for title in _MODELS for row in _rows(lab, title, pictures)]}


def _flagged(row: Record, kind: str) -> str:
    return f"{row['flagged'][kind]} of {row['examples'][kind]:,}" if kind in row["flagged"] else ""


def _cells(row: Record) -> dict[str, str]:
    hardest = min((kind for kind in row["auc"] if kind in _READERS), key=row["auc"].get)
    return {
        "Model": row["model"].replace("/dropout", ""),
        "Badge": "yes" if row["gives_verdicts"] else "no",
        "Noise: AUC": f"{row['auc']['noise']:.3f}",
        "Scribbles: AUC": f"{row['auc']['scribbles']:.3f}",
        "Other tasks: lowest AUC": f"{row['auc'][hardest]:.3f} ({hardest})",
        "Scribbles flagged": _flagged(row, "scribbles"),
        "Test pictures flagged": _flagged(row, "test"),
        "Unsplash flagged": _flagged(row, "unsplash"),
        "Samples flagged": ", ".join(key for key, flagged in row["samples"].items() if flagged) or "none",
    }


def tables(record: Record) -> list[TextTable]:
    note = (
        "Each AUC sets a model's test pictures against as many of each kind as there are scribbles. Other "
        "tasks are digits, clothes, faces, flowers, nuclei and photographs; to a photo model, faces and "
        "flowers are photographs too. Flagged means above 95 % of held-out scores, badge or not."
    )
    return [TextTable("Novelty on every task", note, list(map(_cells, record["rows"])))]


def claims(record: Record) -> list[Claim]:
    shown = [row for row in record["rows"] if row["gives_verdicts"]]
    lowest = min(value for row in shown for value in row["auc"].values())
    most = max(
        row["flagged"][kind] / count
        for row in shown
        for kind, count in row["examples"].items()
        if kind not in row["auc"]
    )
    return [
        OurClaim(
            f"Every model that shows a badge has an AUC of at least {LEAST_AUC} on each unfamiliar kind.",
            lowest >= LEAST_AUC,
            f"The lowest is {lowest:.3f}.",
        ),
        OurClaim(
            f"No badge flags more than {_MOST_FLAGGED:.0%} of a set of familiar pictures.",
            most <= _MOST_FLAGGED,
            f"The most is {most:.1%}.",
        ),
    ]
