"""Tables 1 and 5 at the paper's own sizes, for the photo models that are shipped."""

from typing import NamedTuple

from lrd.data.examples import Examples, Splits
from lrd.model import load
from lrd.reproduction import text
from lrd.reproduction.lab import Lab, gain
from lrd.reproduction.tasks import by_task, error_cells, likelihood_row, task_row
from lrd.reproduction.text import Claim, Record, TextTable
from lrd.tasks import Task
from lrd.tasks.opening import open_data

NEEDS = ("photos", "chairs")
_FORMS = ("diagonal", "joint")
_MAX_EXAMPLES = 200
_MIN_FOR_COVERAGE = 30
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
        model = load(name).to(lab.device)  # as it is shipped, with its calibration
        result = f"{name}/dropout" if data == "photos" else f"{name}/dropout-{data}"
        report = lab.evaluated(result, model, _examples(lab, data, model.task), _MAX_EXAMPLES)
        nlls = report["per_example"]["nll"]
        own = {"shape": model.task.input_shape[1:], "gain": gain(nlls["diagonal"], nlls["joint"])}
        rows.append(task_row(title, report, _FORMS) | own)
    return {"rows": rows}


def _likelihoods(row: Record, form: str) -> dict[str, str]:
    return likelihood_row(row, _ROWS[row["task"]].in_paper, form, row["gain"] if form == "joint" else None)


def _errors(row: Record) -> dict[str, str]:
    errors = row["error"]
    classical = (f"{errors[key]['rmse']:.3f} ({name})" for key, name in _CLASSICAL.items() if key in errors)
    names = {"Task": row["task"], "Size": "×".join(map(str, row["shape"]))}
    cells = error_cells(row, _ROWS[row["task"]].in_paper, "RMSE, trivial")
    return names | cells | {"RMSE, classical": next(classical, "")}


def tables(record: Record) -> list[TextTable]:
    return [
        TextTable(
            "Table 1: negative log-likelihood at the paper's sizes",
            "MC dropout. The paper colours faces and repairs their eyes, and we take photographs of "
            "anything, with random holes of 5 to 25 %. Our flow pairs are generated, but for those of "
            "Flying Chairs. All weight samples share one aleatoric part, so there is no row for E[W]. "
            "Unlike the paper's, both heads are calibrated, each with the tails of a Student's t.",
            [_likelihoods(row, form) for row in record["rows"] for form in _FORMS],
        ),
        TextTable(
            "Table 5: error of the mean at the paper's sizes",
            "Pixels are in 0..1, and flow is in pixels; the paper does not give its scales. The trivial "
            "predictor is the grey image, the mean visible colour or zero flow.",
            [_errors(row) for row in record["rows"]],
        ),
        text.coverage_table("Calibration at the paper's sizes", "Task", by_task(record, "coverage")),
    ]


def claims(record: Record) -> list[Claim]:
    rows = [row for row in record["rows"] if row["examples"] >= _MIN_FOR_COVERAGE]
    held = {row["task"]: text.coverage_at_90(row["coverage"]) for row in rows}
    shares = "; ".join(f"{task} {text.percent(share)}" for task, share in held.items())
    return [
        text.gains_claim(
            "Correlations improve the likelihood at 256×256 and 192×256.", by_task(record, "gain")
        ),
        text.OurClaim(
            "On photographs, 90 % intervals for region sums hold 85 to 95 % of the time.",
            bool(held) and all(0.85 <= share <= 0.95 for share in held.values()),
            f"On sets of {_MIN_FOR_COVERAGE} or more pictures, they hold: {shares or 'there is none'}.",
        ),
    ]
