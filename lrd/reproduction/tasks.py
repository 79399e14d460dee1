"""Tables 1 and 5 on faces, flowers and flow, for the MC dropout models that are shipped."""

from lrd.reproduction import published, text
from lrd.reproduction.lab import Lab, describe, gain
from lrd.reproduction.methods import COVERAGE_NOTE, FORMS, coverage_cells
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


def measure(lab: Lab) -> Record:
    rows = []
    for name, (data, count) in _TASKS.items():
        model = lab.shipped(name)
        report = lab.evaluated(f"{name}/dropout", model, lab.open(data, model.task), count)
        nlls = report["per_example"]["nll"]
        rows.append(
            {
                "task": name,
                "size": model.task.size,
                "examples": report["examples"],
                "nll": {form: describe(nlls[form]) for form in _FORMS},
                "gain": {form: gain(nlls["diagonal"], nlls[form]) for form in _FORMS[1:]},
                "over_expected": gain(nlls["expected"], nlls["joint"]),
                "error": report["error"],
                "coverage": report["coverage"],
            }
        )
    return {"rows": rows}


def _likelihoods(row: Record, form: str) -> dict[str, str]:
    found, cell = row["gain"].get(form), published.TASKS.get((row["task"], form), (None,))[0]
    return {
        "Task": row["task"],
        "Covariance": FORMS[form],
        "Paper, base 10": text.as_published(cell),
        "Here, base 10": text.in_base_10(row["nll"][form]),
        "Mean, nats": text.whole(row["nll"][form]["mean"]),
        "Median, nats": text.whole(row["nll"][form]["median"]),
        "Gain, nats": text.with_error(found) or "baseline",
        "Median gain": text.whole(found and found["median"]),
    }


def _errors(row: Record) -> dict[str, str]:
    _, l1, l2 = published.TASKS.get((row["task"], "joint"), ("", "", ""))
    ours, trivial = row["error"]["model"], row["error"]["trivial"]
    return {
        "Task": row["task"],
        "S": f"{row['size']:,}",
        "Test images": f"{row['examples']:,}",
        "Paper: L1": str(l1),
        "Paper: L2": str(l2),
        "MAE": f"{ours['mae']:.3f}",
        "RMSE": f"{ours['rmse']:.3f}",
        "RMSE of the trivial predictor": f"{trivial['rmse']:.3f}",
    }


def tables(record: Record) -> list[TextTable]:
    return [
        TextTable(
            "Table 1: negative log-likelihood on the other tasks",
            "MC dropout. The paper's images are from other data sets and have 12 to 16 times our pixels, "
            "and an NLL grows with their number, so only the order of each task's rows compares.",
            [_likelihoods(row, form) for row in record["rows"] for form in _FORMS],
        ),
        TextTable(
            "Table 5: error of the mean on the other tasks",
            "Pixels are in 0..1, and flow is in pixels. The trivial predictor is the mean training image, "
            "the grey image or zero flow.",
            [_errors(row) for row in record["rows"]],
        ),
        TextTable(
            "Calibration on the other tasks",
            COVERAGE_NOTE,
            [{"Task": row["task"]} | coverage_cells(row["coverage"]) for row in record["rows"]],
        ),
    ]


def claims(record: Record) -> list[Claim]:
    def in_all(claim: str, gains: list[Record]) -> Claim:
        listed = (f"{row['task']} {text.with_error(g)}" for row, g in zip(record["rows"], gains, strict=True))
        return Claim(claim, all(map(text.is_clear, gains)), f"Gains in nats: {'; '.join(listed)}.")

    return [
        in_all(
            "Correlations improve the likelihood on every task.", [r["gain"]["joint"] for r in record["rows"]]
        ),
        in_all(
            "The SVD beats the expected weights on every task.", [r["over_expected"] for r in record["rows"]]
        ),
    ]
