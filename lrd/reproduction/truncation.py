"""Tables 3, 6 and 7 on MNIST: T, the columns kept, the diagonal's update, and joint against separate SVDs."""

from collections.abc import Iterator
from functools import partial

from torch import Tensor

from lrd.distributions.gaussian import LowRankGaussian
from lrd.model import Model
from lrd.posterior.combining import Parts
from lrd.reproduction import published, text
from lrd.reproduction.heads import with_head
from lrd.reproduction.lab import Lab, nll_row
from lrd.reproduction.text import Claim, Record, TextTable

NEEDS = ("mnist",)
_EXAMPLES = 300
_REFERENCE = (64, 64, True)
Setting = tuple[int, int | tuple[int, int] | None, bool]


def variants(model: Model, x: Tensor, seed: int) -> Iterator[tuple[Setting, LowRankGaussian]]:
    """`model.predict(x, samples, rank, seed, update_diagonal=...)` for each setting, sharing their SVDs."""
    drawn = {samples: model.predict(x, samples, None, seed) for samples in (64, 32, 16, 8)}
    whole = drawn[64].joint
    joint, parts = whole.truncate(64), Parts(drawn[64].aleatoric.truncate(32), drawn[64].epistemic)
    for samples, rank, updated in published.TRUNCATION:
        if rank is None:
            found = drawn[samples].joint
        else:
            found = parts.gaussian("joint", rank, True) if isinstance(rank, tuple) else joint.truncate(rank)
        yield (
            (samples, rank, updated),
            found if updated else LowRankGaussian(found.loc, found.cov_factor, whole.cov_diag),
        )


def measure(lab: Lab) -> Record:
    rows: list[Record] = [
        {"samples": t, "rank": rank, "update_diagonal": updated} for t, rank, updated in published.TRUNCATION
    ]
    for name, model in (("paper", with_head(lab)), ("shipped", lab.shipped("mnist-inpainting"))):
        nlls = lab.digit_nlls(_EXAMPLES, partial(variants, model))
        for row, values in zip(rows, nlls.values(), strict=True):
            row[name] = nll_row(values, nlls[_REFERENCE])
    return {"examples": len(nlls[_REFERENCE]), "rows": rows}


def _by_setting(record: Record) -> dict[Setting, Record]:
    return dict(zip(published.TRUNCATION, record["rows"], strict=True))


def tables(record: Record) -> list[TextTable]:
    rows = []
    for setting, row in _by_setting(record).items():
        samples, rank, updated = setting
        kept = f"{rank[0]} + {rank[1]}, separately" if isinstance(rank, tuple) else str(rank or "all")
        paper, shipped = (
            text.nll_cells(row[head]["nll"], None if setting == _REFERENCE else row[head]["gain"])
            for head in ("paper", "shipped")
        )
        update = "" if rank is None else "yes" if updated else "no"
        rows.append(
            {"T": str(samples), "Columns kept": kept, "D updated": update}
            | text.paper_cells(published.TRUNCATION[setting], row["paper"]["nll"])
            | {column: paper[column] for column in ("Median, nats", "Gain, nats")}
            | {"Shipped: median": shipped["Median, nats"], "Shipped: gain": shipped["Gain, nats"]}
        )
    note = (
        f"NLL on {record['examples']:,} test digits, for an MC dropout network with the paper's head of "
        "rank 8, and for the shipped one. A gain is over one SVD to 64 columns, ± the standard error of "
        "the paired differences."
    )
    return [TextTable("Tables 3, 6 and 7: weight samples and truncation", note, rows)]


def claims(record: Record) -> list[Claim]:
    rows = _by_setting(record)

    def falls(claim: str, settings: list[Setting], what: str, key: str = "mean", why: str = "") -> Claim:
        paper, shipped = ([rows[s][head]["nll"][key] for s in settings] for head in ("paper", "shipped"))
        first, second = (" → ".join(map(text.whole, values)) for values in (paper, shipped))
        holds = all(values == sorted(values, reverse=True) for values in (paper, shipped))
        evidence = f"In nats, {what} is {first} with the paper's head, and {second} with ours."
        brief = f"{'NLL' if key == 'mean' else 'sd of the NLL'} {first}"
        return Claim(claim, holds, evidence, brief, why, is_testable=not why)

    return [
        falls(
            "More weight samples give a better likelihood.",
            [(samples, None, True) for samples in (8, 16, 32, 64)],
            "the mean NLL at T = 8, 16, 32 and 64",
            why=text.FEW_EPISTEMIC,
        ),
        falls(
            "Keeping more columns gives a better likelihood.",
            [(64, rank, True) for rank in (8, 16, 32, 64)],
            "the mean NLL at 8, 16, 32 and 64 columns",
        ),
        falls(
            "Updating the diagonal steadies the likelihood from image to image.",
            [(64, (16, 16), False), (64, (16, 16), True)],
            "the NLL's standard deviation at 16 + 16 columns, without and with the update,",
            "sd",
        ),
        falls(
            "For as many columns, one joint SVD beats two separate ones.",
            [(64, (8, 8), True), (64, 16, True)],
            "the mean NLL at 8 + 8 and at 16 columns",
        ),
    ]
