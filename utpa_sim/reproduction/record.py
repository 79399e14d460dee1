"""A reproduction's record: as a file, as a table, and as verdicts on the paper's claims."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from utpa_sim.errors import UncertaintyError
from utpa_sim.files import read_bytes
from utpa_sim.studies.report import TITLES

FORMAT, VERSION = "utpa-reproduction", 1
_MOST_BYTES = 10_000_000
Record = dict[str, Any]


def to_json(record: Record) -> str:
    return json.dumps(record, indent=1, ensure_ascii=False) + "\n"


def read(path: str | os.PathLike[str]) -> Record:
    """The record in the file at `path`, which `utpa-sim reproduce` wrote."""
    content = read_bytes(path, _MOST_BYTES)
    try:
        record = json.loads(content)
        name, is_newer = record["format"], record["format_version"] > VERSION
    except (ValueError, KeyError, TypeError):
        name, is_newer = None, False
    if name != FORMAT:
        raise UncertaintyError(f"{str(path)!r} is not in the {FORMAT} format.")
    if is_newer:
        raise UncertaintyError(f"{str(path)!r} is from a newer release; upgrade uncertainty-lab.")
    return record


def _cell(value: dict[str, float] | None) -> str:
    if value is None:
        return ""
    mean, sd = (
        np.format_float_positional(value[k], n, False, False, "-") for k, n in (("mean", 3), ("sd", 2))
    )
    return f"{mean} ± {sd}" if value["sd"] > 1e-12 else mean


def table(record: Record) -> list[dict[str, str]]:
    """A `record`'s Table 2 as text, a dictionary a row: each figure's mean ± its standard deviation."""
    return [
        {
            "Method": TITLES[row["method"]],
            "r or n": f"{row['size']:,}" if row["size"] else "",
            "Paper: W1": _cell((row["published"] or {}).get("w1")),
            "W1, paper's protocol": _cell(row["w1"]),
            "W1, exact truth": _cell(row["w1_exact"]),
            "W1 of bare atoms": _cell(row.get("w1_atoms")),
            "Paper: ms": _cell((row["published"] or {}).get("milliseconds")),
            "ms": _cell(row["milliseconds"]),
        }
        for row in record["rows"]
    ]


def caption(record: Record) -> tuple[str, str]:
    """The title of a `record`'s table, and how to read it."""
    return "Table 2: accuracy and run time", (
        f"The mean ± the standard deviation of {record['repetitions']} repetitions. By the paper's "
        f"protocol, the truth is {record['truth_samples']:,} samples, and a distribution is judged by as "
        "many draws from it. The exact truth is quadrature. Our UTPA spreads each atom's mass over its "
        "cell; bare atoms are the same result without that. The paper timed C code on a Xeon; we time "
        "NumPy and Numba."
    )


@dataclass(frozen=True)
class Claim:
    """What the paper says, and what a record shows. It unpacks as its first three fields."""

    claim: str
    holds: bool
    evidence: str
    brief: str
    """The evidence in a few words."""
    why: str = ""
    """Why our result may differ from the paper's."""
    is_ours: ClassVar[bool] = False

    def __iter__(self) -> Iterator[Any]:
        return iter((self.claim, self.holds, self.evidence))

    @property
    def verdict(self) -> str:
        return "Holds" if self.holds else "Does not hold"


def claims(record: Record) -> list[Claim]:
    """Each of the paper's claims, whether it holds in this `record`, and the evidence."""
    rows = {(row["method"], row["size"]): row for row in record["rows"]}

    def mean(row: Record, key: str) -> float:
        return row[key]["mean"]

    ours = [row for row in record["rows"] if row["method"] == "utpa"]
    others = [row for row in record["rows"] if row["method"] != "utpa"]
    baseline, middle, finest = rows["monte_carlo", 128_000], rows["utpa", 128], ours[-1]
    equal = next((row for row in ours if mean(row, "w1_exact") <= mean(baseline, "w1_exact")), finest)
    ratio, at_128 = (mean(baseline, "milliseconds") / mean(row, "milliseconds") for row in (equal, middle))
    beaten = sum(
        any(
            all(mean(other, key) < mean(row, key) for key in ("w1_exact", "milliseconds")) for other in others
        )
        for row in ours
    )
    gaussian = mean(rows["moment_matching", None], "w1_exact")
    fall = mean(middle, "w1_exact") / mean(finest, "w1_exact")
    return [
        Claim(
            "The UTPA is 109 times as fast as 128,000 samples, and as accurate.",
            ratio >= 108.8,
            f"r = {equal['size']} is already as accurate, and {ratio:.0f} times as fast. At r = 128, "
            f"which the paper used for its 109, our engine is {at_128:.0f} times as fast and "
            f"{mean(baseline, 'w1_exact') / mean(middle, 'w1_exact'):.0f} times as accurate.",
            f"{ratio:.0f}× as fast at equal accuracy",
        ),
        Claim(
            "The UTPA is almost always on the Pareto front.",
            beaten <= 1,
            f"At {len(ours) - beaten} of {len(ours)} sizes no rival, Sobol included, is both faster and "
            "closer.",
            f"At {len(ours) - beaten} of {len(ours)} sizes",
        ),
        Claim(
            "Past 128 atoms it stagnates, so only Monte Carlo can do better.",
            mean(finest, "w1_exact") > mean(middle, "w1_exact") / 2,
            f"The plateau comes from the protocol, whose own truth is {record['truth_error']:.2g} from the "
            "exact one. Against the exact truth, W1 falls "
            f"{fall:.0f}-fold from r = 128 to "
            f"{finest['size']:,}.",
            f"Its error falls {fall:.0f}-fold more",
            "The plateau is the error of the paper's sampled truth. Ours is exact.",
        ),
        Claim(
            "A moment-matched Gaussian misses the output's shape.",
            gaussian > 10 * mean(ours[0], "w1_exact"),
            f"Its W1 is {gaussian:.3f}, {gaussian / mean(ours[0], 'w1_exact'):.0f} times that of "
            f"r = {ours[0]['size']}.",
            f"{gaussian / mean(ours[0], 'w1_exact'):.0f}× the error of {ours[0]['size']} atoms",
        ),
    ]
