"""Beyond the paper: how far one Gaussian can go on digits, and how much further a mixture goes."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import torch
from torch import Tensor
from torch.distributions import Distribution

from lrd.data.examples import Example
from lrd.distributions.mixture import LowRankMixture
from lrd.families.mixture.network import WIDE_RANK, MixtureNetwork
from lrd.families.mixture.wide import low_rank_forms
from lrd.families.presets import PRESETS
from lrd.model import Model
from lrd.nn.head import VARIANCE_FLOOR
from lrd.reproduction import published, text
from lrd.reproduction.lab import Lab, describe, gain, nll_row, with_architecture
from lrd.reproduction.methods import PAPERS_GAIN
from lrd.reproduction.text import Claim, Record, TextTable

NEEDS = ("mnist",)
_NAME, _MIXTURE = "mnist-inpainting", PRESETS["mnist-mixture"]
_RECIPES = {
    "mixture": _MIXTURE,
    "diagonals": with_architecture(_MIXTURE, rank=0),
    "diagonal": with_architecture(_MIXTURE, rank=0, components=1, labels=()),
}
_EXAMPLES, _CURVE_EXAMPLES, _SAMPLED_EXAMPLES, _NEIGHBOURS = 2000, 300, 50, 10_000
_RANKS, _SHORTER_RUNS = (64, 128, WIDE_RANK, 384), (100, 600)
_MIXTURES_TARGET = 100
_BASELINES = {
    "diagonal": "a diagonal network of its own",
    "variances": "the mixture's variances, as a diagonal",
}

Nlls = dict[str, list[float]]


def _trained(lab: Lab, kind: str, steps: int) -> Model:
    return lab.trained(f"mixtures/{kind}-{steps}", replace(_RECIPES[kind], steps=steps))


def _forms(model: Model, mixture: LowRankMixture, ranks: Sequence[int]) -> dict[str, Distribution]:
    """What else a mixture gives, by name: a diagonal, and two ways to spend each number of columns."""
    network = cast(MixtureNetwork, model.networks[0])
    forms: dict[str, Distribution] = {"variances": mixture.independent()}
    for rank, gaussian in zip(ranks, network.wide.gaussians(mixture, ranks), strict=True):
        forms[f"one-{rank}"] = gaussian
        forms[f"heaviest-{rank}"] = mixture.heaviest(rank // mixture.components.rank)
    return forms


def _nlls(lab: Lab, kind: str, model: Model, count: int, ranks: Sequence[int] = ()) -> Nlls:
    """Each test digit's NLL under the model, and under its `_forms` if there are `ranks`."""

    @torch.no_grad()
    def predict(x: Tensor, seed: int) -> Iterable[tuple[str, Distribution]]:
        mixture = model.predict_mixture(x, seed=seed)
        return {kind: mixture, **(_forms(model, mixture, ranks) if ranks else {})}.items()

    settings = {"weights": model.digest(), "data": lab.open("mnist")["test"].digest, "ranks": list(ranks)}
    compute = partial(lab.digit_nlls, count, predict)
    return lab.cached(f"mixtures/{kind}-{model.digest()}", settings | {"examples": lab.count(count)}, compute)


def _best_baseline(nlls: Nlls) -> str:
    return min(_BASELINES, key=lambda name: sum(nlls[name]))


def _curve_row(steps: int, nlls: Nlls) -> Record:
    first = {name: values[:_CURVE_EXAMPLES] for name, values in nlls.items()}
    diagonal, one = first[_best_baseline(first)], first[f"one-{WIDE_RANK}"]
    mixture = first.get(f"heaviest-{WIDE_RANK}")
    row = {"steps": steps, "diagonal": describe(diagonal), "one": describe(one), "gain": gain(diagonal, one)}
    return row | {"mixture": mixture and describe(mixture)}


def _without_a_network(training: Tensor, targets: Tensor) -> Nlls:
    """The NLLs under the training digits' own mean and covariance, which ignore the input."""
    covariance = training.T.cov() + VARIANCE_FLOOR * torch.eye(training.shape[1])
    diagonal, one = (
        -g.log_prob(targets) for g in low_rank_forms(training.mean(0), covariance, [0, WIDE_RANK])
    )
    return dict.fromkeys(_BASELINES, diagonal.tolist()) | {f"one-{WIDE_RANK}": one.tolist()}


def _likeness(samples: Tensor, training: Tensor) -> Record:
    """How much (N, S) samples look like the hidden parts of training digits."""
    nearest = torch.cdist(samples.clamp(0, 1), training).amin(1) / samples.shape[1] ** 0.5
    found = {
        "outside": (samples - 0.5).abs() > 0.5,
        "far_outside": (samples - 0.5).abs() > 0.6,
        "grey": (samples - 0.5).abs() < 0.3,
        "nearest": nearest,
    }
    return {name: round(float(values.float().mean()), 4) for name, values in found.items()}


def _samples(lab: Lab, examples: Sequence[Example], training: Tensor) -> list[Record]:
    generator = torch.Generator().manual_seed(lab.seed)
    dropout, mixture = lab.shipped(_NAME), lab.shipped(_NAME, "mixture")
    drawn = {
        "MC dropout, LR+D": [dropout.predict(x).joint.sample((4,), generator) for x, _ in examples],
        "mixture": [mixture.predict_mixture(x, seed=lab.seed).sample((4,), generator) for x, _ in examples],
        "the true digits": [mixture.task.select(truth)[None] for _, truth in examples],
    }
    return [{"source": name} | _likeness(torch.cat(each).cpu(), training) for name, each in drawn.items()]


def measure(lab: Lab) -> Record:
    splits, task, steps = lab.open("mnist"), _MIXTURE.task, _MIXTURE.steps
    examples = list(lab.test_digits(_EXAMPLES))
    training = task.select(splits["train"].batch(range(len(splits["train"])))[1])
    shipped = lab.shipped(_NAME, "mixture")
    nlls = _nlls(lab, "mixture", shipped, _EXAMPLES, _RANKS)
    for kind in ("diagonal", "diagonals"):
        nlls |= _nlls(lab, kind, _trained(lab, kind, steps), _EXAMPLES)
    dropout = lab.evaluated(f"{_NAME}/dropout", lab.shipped(_NAME), splits, _EXAMPLES)["per_example"]["nll"]
    nlls |= {"dropout-diagonal": dropout["diagonal"], "dropout": dropout["joint"]}

    few = examples[:_CURVE_EXAMPLES]
    curve = [_curve_row(0, _without_a_network(training, torch.stack([task.select(y) for _, y in few])))]
    for shorter in _SHORTER_RUNS:
        found = _nlls(lab, "mixture", _trained(lab, "mixture", shorter), _CURVE_EXAMPLES, [WIDE_RANK])
        found |= _nlls(lab, "diagonal", _trained(lab, "diagonal", shorter), _CURVE_EXAMPLES)
        curve.append(_curve_row(shorter, found))

    baseline, best_one = _best_baseline(nlls), min(_RANKS, key=lambda rank: sum(nlls[f"one-{rank}"]))
    architecture = shipped.card["architecture"]
    return {
        "examples": len(examples),
        "curve_examples": len(few),
        "steps": steps,
        "components": architecture["components"] * len(architecture["labels"]),
        "component_rank": architecture["rank"],
        "ranks": list(_RANKS),
        "baseline": baseline,
        "best_rank": best_one,
        "rows": [{"name": name} | nll_row(values, nlls[baseline]) for name, values in nlls.items()],
        "over_own_diagonal": gain(nlls["diagonal"], nlls[f"one-{best_one}"]),
        "over_dropout_diagonal": gain(nlls["dropout-diagonal"], nlls[f"one-{best_one}"]),
        "over_one": {str(r): gain(nlls[f"one-{r}"], nlls[f"heaviest-{r}"]) for r in _RANKS},
        "whole_over_one": gain(nlls[f"one-{best_one}"], nlls["mixture"]),
        "over_diagonals": gain(nlls["diagonals"], nlls["mixture"]),
        "curve": [*curve, _curve_row(steps, nlls)],
        "samples": _samples(lab, examples[:_SAMPLED_EXAMPLES], training[:_NEIGHBOURS]),
    }


def rows_by_name(record: Record) -> dict[str, Record]:
    return {row["name"]: row for row in record["rows"]}


def _likelihoods(record: Record) -> TextTable:
    count, rank = record["components"], record["component_rank"]
    shown = [
        ("dropout-diagonal", "the paper's method: MC dropout, D", 0),
        ("dropout", "the paper's method: MC dropout, LR+D", 64),
        *((name, label, 0) for name, label in _BASELINES.items()),
        *((f"one-{columns}", "one Gaussian", columns) for columns in _RANKS),
        ("diagonals", f"a mixture of {count} diagonals", 0),
        *((f"heaviest-{r}", f"the mixture's {r // rank} heaviest components", r) for r in _RANKS),
        ("mixture", f"the mixture of {count}", count * rank),
    ]
    rows, measured = [], rows_by_name(record)
    for name, label, columns in shown:
        gained = None if name == record["baseline"] else measured[name]["gain"]
        cells = text.nll_cells(measured[name]["nll"], gained)
        rows.append({"Distribution": label, "Columns in all": str(columns)} | cells)
    note = (
        f"The first {record['examples']:,} test digits; lower is better. Below the first two rows, every "
        f"network has the same trunk and had {record['steps']:,} steps. A gain is over the better of their "
        f"two diagonals. Each component has {rank} columns; the heaviest are chosen from the input alone."
    )
    return TextTable("One Gaussian and a mixture, by their columns", note, rows)


def tables(record: Record) -> list[TextTable]:
    curve = [
        {
            "Steps": f"{row['steps']:,}" if row["steps"] else "no network",
            "Diagonal": text.whole(row["diagonal"]["mean"]),
            "One Gaussian": text.whole(row["one"]["mean"]),
            "Its gain": text.with_error(row["gain"]),
            "Mixture": text.whole(row["mixture"] and row["mixture"]["mean"]),
        }
        for row in record["curve"]
    ]
    samples = [
        {
            "Source": row["source"],
            "Outside 0..1": text.percent(row["outside"]),
            "By more than 0.1": f"{100 * row['far_outside']:.1f} %",
            "Grey": text.percent(row["grey"]),
            "From the nearest digit": f"{row['nearest']:.3f}",
        }
        for row in record["samples"]
    ]
    return [
        _likelihoods(record),
        TextTable(
            "The same, by training time",
            f"The mean NLL in nats of the first {record['curve_examples']:,} test digits, with {WIDE_RANK} "
            "columns in all. Each row is a training run of its own. With no network, the Gaussian has the "
            "training digits' mean and covariance whatever the input.",
            curve,
        ),
        TextTable(
            "What samples look like",
            "Shares of the sampled pixels; grey is 0.2 to 0.8. A blank pixel is drawn about 0 with the "
            "floor's standard deviation of 0.01, so half of them fall just outside. The distance is the RMSE "
            f"from the nearest of {_NEIGHBOURS:,} training digits.",
            samples,
        ),
    ]


def claims(record: Record) -> list[Claim]:
    rank, rows = record["best_rank"], rows_by_name(record)
    one, at_same_columns = rows[f"one-{rank}"]["gain"], record["over_one"][str(WIDE_RANK)]
    papers_diagonal = published.DIGITS["dropout", "diagonal"][0][0] * text.LN_10
    dropout, mixture, truth = record["samples"]
    return [
        text.OurClaim(
            f"One LR+D Gaussian gains the paper's {PAPERS_GAIN:.0f} nats over an equally trained diagonal.",
            one["mean"] >= PAPERS_GAIN,
            f"With {rank} columns it gains {text.with_error(one)}, and "
            f"{text.with_error(record['over_dropout_diagonal'])} over MC dropout's diagonal. With no network "
            f"the gain is {text.with_error(record['curve'][0]['gain'])}. Our diagonal's NLL is "
            f"{text.whole(rows[record['baseline']]['nll']['mean'])}, and the paper's "
            f"{text.whole(papers_diagonal)}.",
        ),
        text.OurClaim(
            f"A mixture gains {_MIXTURES_TARGET} nats over the best single Gaussian with as many columns.",
            at_same_columns["mean"] >= _MIXTURES_TARGET,
            f"With {WIDE_RANK} columns in all it gains {text.with_error(at_same_columns)}. With every "
            f"component it gains {text.with_error(record['whole_over_one'])} over the Gaussian of {rank}.",
        ),
        text.OurClaim(
            "Correlations still pay within a mixture.",
            text.is_significant(record["over_diagonals"]),
            f"It gains {text.with_error(record['over_diagonals'])} nats over a mixture of diagonals.",
        ),
        text.OurClaim(
            "A mixture's samples are more like digits than one Gaussian's.",
            all(mixture[key] < dropout[key] for key in ("far_outside", "grey", "nearest")),
            f"They lie {mixture['nearest']:.3f} from the nearest training digit, against "
            f"{dropout['nearest']:.3f}, and {truth['nearest']:.3f} for true digits.",
        ),
    ]
