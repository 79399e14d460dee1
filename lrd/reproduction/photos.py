"""Tables 1 and 5 at the paper's own sizes, for the photo models that are shipped."""

from typing import NamedTuple

from lrd.data.examples import Examples, Splits
from lrd.reproduction import published, text
from lrd.reproduction.lab import Lab, describe, gain
from lrd.reproduction.methods import COVERAGE_NOTE, FORMS, coverage_cells
from lrd.reproduction.text import Claim, Record, TextTable
from lrd.tasks import Task
from lrd.tasks.opening import open_data

NEEDS = ("photos", "chairs")
_FORMS = ("diagonal", "joint")
_MOST_EXAMPLES = 200
_FEWEST_FOR_COVERAGE = 30
_CLASSICAL = {"biharmonic": "biharmonic", "dense_inverse_search": "dense inverse search"}


class _Row(NamedTuple):
    model: str
    data: str
    in_paper: str
    """The paper's task of the same size, as `published.TASKS` names it."""


_ROWS = {
    "photo-colorization": _Row("photo-colorization", "photos", "face-colorization"),
    "photo-inpainting": _Row("photo-inpainting", "photos", "face-inpainting"),
    "photo-flow": _Row("photo-flow", "photos", "optical-flow"),
    "photo-flow, Flying Chairs": _Row("photo-flow", "chairs", "optical-flow"),
}


def _examples(lab: Lab, data: str, task: Task) -> Splits:
    task = task.cropping_to(*task.input_shape[1:])
    if data == "photos":
        return lab.open(data, task)
    # No real pair was trained on, so all of them are test examples.
    return {"train": Examples(), "test": sum(open_data([lab.data[data]], task).values(), Examples())}


def measure(lab: Lab) -> Record:
    rows = []
    for title, (name, data, _) in _ROWS.items():
        model = lab.shipped(name)
        result = f"{name}/dropout" if data == "photos" else f"{name}/dropout-{data}"
        report = lab.evaluated(result, model, _examples(lab, data, model.task), _MOST_EXAMPLES)
        nlls = report["per_example"]["nll"]
        rows.append(
            {
                "task": title,
                "shape": model.task.input_shape[1:],
                "examples": report["examples"],
                "nll": {form: describe(nlls[form]) for form in _FORMS},
                "gain": gain(nlls["diagonal"], nlls["joint"]),
                "error": report["error"],
                "coverage": report["coverage"],
            }
        )
    return {"rows": rows}


def _likelihoods(row: Record, form: str) -> dict[str, str]:
    found = row["gain"] if form == "joint" else None
    return {
        "Task": row["task"],
        "Covariance": FORMS[form],
        "Paper, base 10": text.as_published(published.TASKS[_ROWS[row["task"]].in_paper, form][0]),
        "Here, base 10": text.in_base_10(row["nll"][form]),
        "Mean, nats": text.whole(row["nll"][form]["mean"]),
        "Median, nats": text.whole(row["nll"][form]["median"]),
        "Gain, nats": text.with_error(found) or "baseline",
        "Median gain": text.whole(found and found["median"]),
    }


def _errors(row: Record) -> dict[str, str]:
    _, l1, l2 = published.TASKS[_ROWS[row["task"]].in_paper, "joint"]
    errors = row["error"]
    classical = (f"{errors[key]['rmse']:.3f} ({name})" for key, name in _CLASSICAL.items() if key in errors)
    return {
        "Task": row["task"],
        "Size": "×".join(map(str, row["shape"])),
        "Test images": f"{row['examples']:,}",
        "Paper: L1": str(l1),
        "Paper: L2": str(l2),
        "MAE": f"{errors['model']['mae']:.3f}",
        "RMSE": f"{errors['model']['rmse']:.3f}",
        "RMSE, trivial": f"{errors['trivial']['rmse']:.3f}",
        "RMSE, classical": next(classical, ""),
    }


def tables(record: Record) -> list[TextTable]:
    return [
        TextTable(
            "Table 1: negative log-likelihood at the paper's sizes",
            "MC dropout. The paper colours faces and repairs their eyes, and we take photographs of "
            "anything, with random holes of 5 to 25 %. Our flow pairs are generated, but for those of "
            "Flying Chairs. All weight samples share one aleatoric part, so there is no row for E[W].",
            [_likelihoods(row, form) for row in record["rows"] for form in _FORMS],
        ),
        TextTable(
            "Table 5: error of the mean at the paper's sizes",
            "Pixels are in 0..1, and flow is in pixels; the paper does not give its scales. The trivial "
            "predictor is the grey image, the mean visible colour or zero flow.",
            [_errors(row) for row in record["rows"]],
        ),
        TextTable(
            "Calibration at the paper's sizes",
            COVERAGE_NOTE,
            [{"Task": row["task"]} | coverage_cells(row["coverage"]) for row in record["rows"]],
        ),
    ]


def claims(record: Record) -> list[Claim]:
    rows = record["rows"]
    gains = "; ".join(f"{row['task']} {text.with_error(row['gain'])}" for row in rows)
    held = {
        row["task"]: row["coverage"]["regions"]["joint"][row["coverage"]["levels"].index(0.9)]
        for row in rows
        if row["examples"] >= _FEWEST_FOR_COVERAGE
    }
    shares = "; ".join(f"{task} {text.percent(share)}" for task, share in held.items())
    return [
        Claim(
            "Correlations improve the likelihood at 256×256 and 192×256.",
            all(text.is_clear(row["gain"]) for row in rows),
            f"Gains in nats: {gains}.",
        ),
        Claim(
            "Beyond the paper: on photographs, 90 % intervals for region sums hold 85 to 95 % of the time.",
            bool(held) and all(0.85 <= share <= 0.95 for share in held.values()),
            f"On sets of {_FEWEST_FOR_COVERAGE} or more pictures, they hold: {shares or 'there is none'}.",
        ),
    ]
