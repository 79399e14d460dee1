"""Tables 1 and 5 on MNIST, and the calibration of the same predictions."""

from itertools import product
from typing import Any

from lrd.data.examples import Splits
from lrd.families.linearising import fit_laplace, fit_swag
from lrd.reproduction import published, text
from lrd.reproduction.lab import DIGITS, Lab, gain, nll_row, with_architecture
from lrd.reproduction.text import Claim, Record, TextTable
from lrd.scoring.evaluation import first

NEEDS = ("mnist",)
METHODS = {"none": "none", "dropout": "MC dropout", "svi": "SVI", "ensemble": "ensemble"}
AFTER_TRAINING = {"laplace": "last-layer Laplace", "swag": "last-layer SWAG"}
"""Beyond the paper. Both are fitted to the network that has no weight uncertainty."""
_NAMES = METHODS | AFTER_TRAINING
_EXAMPLES = 2000
_BAYESIAN = ("dropout", "svi", "ensemble")
PAPERS_GAIN = 117 * text.LN_10


def row_names(row: Record) -> dict[str, str]:
    form = "LR+D" if (row["method"], row["form"]) == ("none", "joint") else text.FORMS[row["form"]]
    return {"Weights": _NAMES[row["method"]], "Covariance": form}


def _by_name(by_method: Record) -> Record:
    return {_NAMES[method]: value for method, value in by_method.items()}


def after_training(lab: Lab, splits: Splits) -> dict[str, Record]:
    """The evaluations of Laplace and SWAG."""
    plain, reports = lab.shipped("mnist-inpainting", "none"), {}
    for method, fit in zip(AFTER_TRAINING, (fit_laplace, fit_swag), strict=True):
        model = fit(plain, first(splits["train"], lab.limit))
        reports[method] = lab.evaluated(f"mnist-inpainting/{method}", model, splits, _EXAMPLES)
    return reports


def measure(lab: Lab) -> Record:
    splits = lab.open("mnist")
    models = {method: lab.shipped("mnist-inpainting", method) for method in METHODS}
    reports = {
        m: lab.evaluated(f"mnist-inpainting/{m}", model, splits, _EXAMPLES) for m, model in models.items()
    }
    alone = lab.evaluated(
        "diagonal", lab.trained("diagonal", with_architecture(DIGITS, rank=0)), splits, _EXAMPLES
    )
    nlls = {(method, form): reports[method]["per_example"]["nll"][form] for method, form in published.DIGITS}
    nlls["dropout", "alone"] = alone["per_example"]["nll"]["diagonal"]
    reports |= after_training(lab, splits)
    for method, form in product(AFTER_TRAINING, ("diagonal", "joint")):
        nlls[method, form] = reports[method]["per_example"]["nll"][form]
    baseline = min(("diagonal", "alone"), key=lambda form: sum(nlls["dropout", form]))

    def gains(worse: tuple[str | None, str], form: str, methods: tuple[str, ...]) -> dict[str, Any]:
        return {m: gain(nlls[worse[0] or m, worse[1]], nlls[m, form]) for m in methods}

    return {
        "examples": alone["examples"],
        "steps": models["dropout"].card["training"]["steps"],
        "members": models["ensemble"].card["architecture"]["members"],
        "baseline": baseline,
        "rows": [
            {"method": method, "form": form}
            | nll_row(values, nlls["dropout", baseline])
            | {"error": (alone if form == "alone" else reports[method])["error"]["model"]}
            for (method, form), values in nlls.items()
        ],
        "over_diagonal": gains((None, "diagonal"), "joint", tuple(METHODS)),
        "over_one_network": gains(("none", "joint"), "joint", _BAYESIAN),
        "after_training": gains(("none", "joint"), "joint", tuple(AFTER_TRAINING)),
        "over_expected": gains((None, "expected"), "joint", _BAYESIAN[:2]),
        "coverage": {method: report["coverage"] for method, report in reports.items()},
    }


def tables(record: Record) -> list[TextTable]:
    likelihoods, errors = [], []
    for row in record["rows"]:
        cell, l1, l2 = published.DIGITS.get((row["method"], row["form"]), (None, None, None))
        is_baseline = (row["method"], row["form"]) == ("dropout", record["baseline"])
        cells = text.likelihood_cells(cell, row["nll"], None if is_baseline else row["gain"])
        likelihoods.append(row_names(row) | cells)
        if row["form"] != "expected":
            theirs = {"Paper: L1": f"{l1:.4f}" if l1 else "", "Paper: L2": f"{l2:.4f}" if l2 else ""}
            ours = {"MAE": f"{row['error']['mae']:.4f}", "RMSE": f"{row['error']['rmse']:.4f}"}
            errors.append(row_names(row) | theirs | ours)
    return [
        TextTable(
            "Table 1: negative log-likelihood on MNIST",
            f"The first {record['examples']:,} test digits; lower is better. In base 10, ± is the standard "
            "deviation over images, as in the paper. A gain is over the better of the two MC dropout "
            "diagonals, ± the standard error of the paired differences. Every network had "
            f"{record['steps']:,} steps, and the ensemble has {record['members']} members. "
            "Laplace and SWAG are not in the paper; both are fitted to the network of the first two rows.",
            likelihoods,
        ),
        TextTable(
            "Table 5: error of the mean on MNIST",
            "Both heads of a network share one mean. The paper does not define its L1 and L2 or give its "
            "pixel scale, so only the order of the rows compares. Ours are over the hidden pixels, in 0..1.",
            errors,
        ),
        text.coverage_table("Calibration on MNIST", "Weights", _by_name(record["coverage"])),
    ]


def _claim_after_training(gains: Record) -> Claim:
    listed = "; ".join(f"{_NAMES[method]} {found['mean']:.2f}" for method, found in gains.items())
    return text.OurClaim(
        "Laplace and SWAG gain a nat or more.",
        all(text.is_significant(found) and found["mean"] >= 1 for found in gains.values()),
        f"Gains in nats over the same network without them: {listed}.",
    )


def claims(record: Record) -> list[Claim]:
    def all_gain(claim: str, key: str, why: str = "") -> Claim:
        return text.gains_claim(claim, _by_name(record[key]), why, is_testable=not why)

    main = next(row["gain"] for row in record["rows"] if (row["method"], row["form"]) == ("dropout", "joint"))
    coverage = record["coverage"]["dropout"]
    joint, independent = (text.coverage_at_90(coverage, form=form) for form in ("joint", "independent"))
    return [
        all_gain("Correlations improve the likelihood of digits, whatever the weights.", "over_diagonal"),
        Claim(
            f"With MC dropout correlations gain {PAPERS_GAIN:.0f} nats (117 in base 10).",
            main["mean"] >= PAPERS_GAIN,
            f"It gains {text.with_error(main)} nats ({text.whole(main['mean'] / text.LN_10)} in base 10), "
            f"with a median of {text.whole(main['median'])}.",
            f"A gain of {text.with_error(main)} nats",
            "The gain depends on the networks. Our diagonal is far stronger.",
            is_testable=False,
        ),
        all_gain(
            "Every kind of weight uncertainty improves on one LR+D network.",
            "over_one_network",
            text.FEW_EPISTEMIC,
        ),
        all_gain("On digits, the SVD of all weight samples beats the expected weights.", "over_expected"),
        text.OurClaim(
            "With correlations, 90 % intervals for a region's sum hold 85 to 95 % of the time.",
            0.85 <= joint <= 0.95,
            f"With MC dropout they hold {text.percent(joint)}, and without correlations "
            f"{text.percent(independent)}.",
        ),
        *([_claim_after_training(record["after_training"])] if "after_training" in record else []),
    ]
