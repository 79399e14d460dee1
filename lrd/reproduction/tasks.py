"""Tables 1 and 5 on faces, flowers and flow, for the MC dropout models that are shipped."""

from collections.abc import Sequence

from lrd.reproduction import published, text
from lrd.reproduction.lab import Lab, describe, gain
from lrd.reproduction.text import Claim, Record, TextTable

NEEDS = ("faces", "flowers")
# Each task's data, and the most test examples to use. Flow's pairs are generated, so they have no end.
_TASKS = {
    "face-inpainting": ("faces", 2000),
    "face-colorization": ("faces", 2000),
    "flower-colorization": ("flowers", 2000),
    "optical-flow": ("flowers", 200),
}
_FORMS = ("diagonal", "expected", "joint")


def task_row(title: str, report: Record, forms: Sequence[str]) -> Record:
    """What a record keeps of one task's evaluation."""
    nlls = {form: describe(report["per_example"]["nll"][form]) for form in forms}
    return {"task": title, "nll": nlls} | {key: report[key] for key in ("examples", "error", "coverage")}


def likelihood_row(row: Record, in_paper: str, form: str, gained: Record | None) -> dict[str, str]:
    cell = published.TASKS.get((in_paper, form), (None,))[0]
    names = {"Task": row["task"], "Covariance": text.FORMS[form]}
    return names | text.likelihood_cells(cell, row["nll"][form], gained)


def error_cells(row: Record, in_paper: str, trivial_heading: str) -> dict[str, str]:
    _, l1, l2 = published.TASKS.get((in_paper, "joint"), ("", "", ""))
    ours, trivial = row["error"]["model"], row["error"]["trivial"]
    return {
        "Test images": f"{row['examples']:,}",
        "Paper: L1": str(l1),
        "Paper: L2": str(l2),
        "MAE": f"{ours['mae']:.3f}",
        "RMSE": f"{ours['rmse']:.3f}",
        trivial_heading: f"{trivial['rmse']:.3f}",
    }


def by_task(record: Record, key: str) -> dict[str, Record]:
    return {row["task"]: row[key] for row in record["rows"]}


def measure(lab: Lab) -> Record:
    rows = []
    for name, (data, count) in _TASKS.items():
        model = lab.shipped(name)
        report = lab.evaluated(f"{name}/dropout", model, lab.open(data, model.task), count)
        nlls = report["per_example"]["nll"]
        gains = {
            "gain": {form: gain(nlls["diagonal"], nlls[form]) for form in _FORMS[1:]},
            "over_expected": gain(nlls["expected"], nlls["joint"]),
        }
        rows.append(task_row(name, report, _FORMS) | {"size": model.task.size} | gains)
    return {"rows": rows}


def _errors(row: Record) -> dict[str, str]:
    names = {"Task": row["task"], "S": f"{row['size']:,}"}
    return names | error_cells(row, row["task"], "RMSE of the trivial predictor")


def tables(record: Record) -> list[TextTable]:
    rows = record["rows"]
    return [
        TextTable(
            "Table 1: negative log-likelihood on the other tasks",
            "MC dropout. The paper's images are from other data sets and have 12 to 16 times our pixels, "
            "and an NLL grows with their number, so only the order of each task's rows compares.",
            [
                likelihood_row(row, row["task"], form, row["gain"].get(form))
                for row in rows
                for form in _FORMS
            ],
        ),
        TextTable(
            "Table 5: error of the mean on the other tasks",
            "Pixels are in 0..1, and flow is in pixels. The trivial predictor is the mean training image, "
            "the grey image or zero flow.",
            [_errors(row) for row in rows],
        ),
        text.coverage_table("Calibration on the other tasks", "Task", by_task(record, "coverage")),
    ]


def claims(record: Record) -> list[Claim]:
    over_diagonal = {task: gains["joint"] for task, gains in by_task(record, "gain").items()}
    return [
        text.gains_claim("Correlations improve the likelihood on every task.", over_diagonal),
        text.gains_claim(
            "The SVD beats the expected weights on every task.",
            by_task(record, "over_expected"),
            "Our data sets are others, and small. It fails on eyes and on flow.",
        ),
    ]
