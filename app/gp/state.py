"""One visitor's settings on the Gaussian process page, and the ways in which they change."""

from collections.abc import Collection
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
from cachetools import LRUCache

from uncertainty_lab.gp import study_link
from uncertainty_lab.gp.examples import STUDIES
from uncertainty_lab.ui import url
from utpa_sim import UncertaintyError, gp
from utpa_sim.distributions import drawing
from utpa_sim.gp.kernels.base import family_name
from utpa_sim.studies import Observations, Study
from utpa_sim.studies.calibration import LINE
from utpa_sim.studies.compare import affordable_samples
from utpa_sim.studies.kernels import Terms, joined, starting_kernel, terms_of

# Every visitor's model is solved again at each change, so a longer table is approximated, and is not edited.
MAX_ROWS = 3_000
INDUCING = 256
MAX_PATHS = 10
ATOMS = [2**power for power in range(2, 12)]
SAMPLES = [100, 300, 1_000, 3_000, 10_000, 32_000, 128_000, 512_000]
DEFAULT_PRESET = "paper"
UPLOADED = "upload"
SAVED = "model-"  # begins the digest of a saved model, which is not fitted again
MODES = {"input": "One input", "forecast": "Forecast"}
QUESTIONS = {
    "trust": "Can I trust this fit?",
    "spread": "A better sensor, or more data?",
    "backwards": "Read the curve backwards",
}
_MAX_DIGESTS = 12
_OF_THE_VISITOR = ("r", "seed", "paths", "ask", "scatter", "prior")  # These do not go with a table.

Point = tuple[float, float]


@cache
def _example(name: str) -> Study:
    return STUDIES[name]()


def _default_axis(study: Study) -> int:
    return next(index for index, each in enumerate(study.inputs) if each.family != "fixed")


def _default_n(study: Study) -> int:
    """The default n: few enough samples that a slider answers at once."""
    return 10_000 if affordable_samples(study) > 300_000 else 1_000


def within_limit(rows: np.ndarray) -> np.ndarray:
    if len(rows) > MAX_ROWS:
        raise UncertaintyError(f"This page edits tables of at most {MAX_ROWS:,} observations.")
    return rows


@dataclass
class ModeState(url.State):
    mode: str = url.choice("input", MODES)


@dataclass
class GpState(url.State):
    r: int = url.choice(128, ATOMS)
    n: int = url.choice(10_000, SAMPLES)
    seed: int = url.integer(0, 0, 10**9)
    paths: int = url.integer(0, 0, MAX_PATHS)
    threshold: float | None = url.number(None)
    ask: str = url.choice("trust", QUESTIONS)
    reading: str = url.text()
    scatter: bool = url.flag(True)
    prior: bool = url.flag(False)
    fitting: bool = url.flag(False)
    # The formula that is fitted to an upload, and the readings to turn into a report.
    curve: str = url.text(LINE)
    guess: str = url.text()
    absolute: bool = url.flag(False)
    sample: str = url.text()
    within: str = url.text()
    title: str = url.text()

    # These reach the URL through `read` and `parameters`.
    preset: str = DEFAULT_PRESET
    table: str = ""  # The digest of the uploaded rows that `opened` came from.
    file: str = ""  # That of their file, which other corrections and columns turn into other rows.
    opened: Study = field(default_factory=lambda: _example(DEFAULT_PRESET))  # Before any edit or fit.
    study: Study = field(default_factory=lambda: _example(DEFAULT_PRESET))
    axis: int = 0  # The input that the figure runs along.
    pending_samples: dict[int, str] = field(default_factory=dict)  # By axis, with the link's digest of them.

    # Each uploaded table's parameters as it was left, or as a link gave them, by its digest.
    left: dict[str, dict[str, str]] = field(default_factory=dict)
    awaited: str | None = None  # The digest of a link's table that has yet to be uploaded.
    in_uploader: str | None = None  # Names the table that is there; None just after reading the URL.
    # The tables and samples that a link names by their digest.
    by_digest: study_link.ByDigest = field(default_factory=lambda: LRUCache(_MAX_DIGESTS))
    notices: list[str] = field(default_factory=list)
    tracks: dict[str, Any] = field(default_factory=dict)  # Each slider's, by its key.
    sliders: dict[str, Any] = field(default_factory=dict)  # Those that the figure follows, by CSS class.

    @property
    def original(self) -> Observations:
        return self.opened.data

    def default(self, name: str) -> Any:
        return _default_n(self.opened) if name == "n" else super().default(name)

    def read(self, link: url.Link) -> None:
        preset = link.read(
            "preset", lambda text: url.parse_choice(text, [*STUDIES, UPLOADED]), DEFAULT_PRESET
        )
        table = link.read("table", str, "")
        self.in_uploader = None
        if preset != UPLOADED:
            self._restore(link, preset, _example(preset))
        elif isinstance(self.by_digest.get(f"table {table}"), Study):
            self._restore(link, UPLOADED, self.by_digest[f"table {table}"])
            self.table = table
        else:
            self.load(DEFAULT_PRESET)
            super().read(link)
            self.left[table], self.awaited, self.fitting = link.parameters, table, False
            for name in ("axis", *study_link.NAMES):  # They would not suit the example.
                link.unread.pop(name, None)
            self.notices = [
                "A link does not carry an uploaded table. Upload it again under 'Your own table'."
            ]

    def _restore(self, link: url.Link, preset: str, opened: Study) -> None:
        self.load(preset, opened)
        super().read(link)
        self.study, self.pending_samples = study_link.read(link, opened, self.by_digest)
        self.axis = link.read(
            "axis", lambda text: url.parse_choice(text, range(len(opened.inputs))), self.axis
        )

    def parameters(self) -> dict[str, str]:
        if self.awaited is not None and self.study == self.opened:  # Another reload must not lose them.
            waiting = ("preset", "table", "axis", "fitting", *study_link.NAMES)
            link = self.left[self.awaited]
            return {name: link[name] for name in waiting if name in link} | super().parameters()
        found = {} if self.preset == DEFAULT_PRESET else {"preset": self.preset}
        if self.preset == UPLOADED:
            found["table"] = self.table
        if self.axis != _default_axis(self.opened):
            found["axis"] = str(self.axis)
        found |= study_link.parameters(self.study, self.opened, self.pending_samples, self.by_digest)
        return found | super().parameters()

    def is_shareable(self) -> bool:
        """Whether the link holds all of the problem."""
        has_samples = any(each.family == "samples" for each in self.study.inputs)
        return not has_samples and not {"table", "edits"} & self.parameters().keys()

    def load(self, name: str, study: Study | None = None) -> None:
        """Open a preset, or an uploaded table's study."""
        if self.preset == UPLOADED:
            self.left[self.table] = self.parameters()
        self.preset, self.opened = name, study or _example(name)
        self.study, self.axis, self.n = self.opened, _default_axis(self.opened), _default_n(self.opened)
        self.threshold, self.reading, self.notices, self.fitting = None, "", [], False
        self.pending_samples, self.awaited, self.sample, self.within = {}, None, "", ""
        self.tracks.clear()

    def choose(self, name: str) -> None:
        """Open a preset, or return to the table that one has just replaced."""
        if name != UPLOADED:
            self.load(name)
        elif study := self.by_digest.get(f"table {self.table}"):
            self.load_table(study, self.table, self.file, ())

    def load_table(self, study: Study, digest: str, file: str, columns: Collection[str]) -> None:
        """Open an upload as it was left, or as its link says, or else fitted. The file has `columns`."""
        before = copy(self)
        self.load(UPLOADED, study)
        self.table, self.file, self.by_digest[f"table {digest}"] = digest, file, study
        if link := self.left.get(digest):
            self._restore(url.Link(link), UPLOADED, study)
            self.set(**{name: getattr(before, name) for name in _OF_THE_VISITOR})
        else:
            self.fitting = self._opens_unfitted()
        if (before.preset, before.file) == (UPLOADED, file):
            self._keep_question(before, columns)
            if not link:
                self._keep_model(before)

    def _keep_question(self, before: "GpState", columns: Collection[str]) -> None:
        """The file is read in another way. What the visitor set stays with the columns that remain."""
        old, new = before.original.names, self.original.names
        if len(old) == len(new):  # A name that has left the file was changed by a corrected header.
            old = tuple(was if was in columns else now for was, now in zip(old, new, strict=True))
        for name, shape, first in zip(old, before.study.inputs, before.opened.inputs, strict=False):
            if name in new[:-1] and shape != first:
                self.set_input(new.index(name), shape)
        if old[-1] == new[-1]:
            self.threshold, self.reading, self.sample = before.threshold, before.reading, before.sample
        self.change(noisy=before.study.noisy)

    def _keep_model(self, before: "GpState") -> None:
        """So do the kinds of kernel, which are fitted again, and the rows that were added or removed."""
        terms = [
            (sign, starting_kernel(family_name(term), self.original.inputs)) for sign, term in before.terms
        ]
        self.change(kernel=joined(terms))
        if before.original.names == self.original.names and len(self.original) <= MAX_ROWS:
            first, edited, now = (
                list(map(tuple, data.values.tolist()))
                for data in (before.original, before.study.data, self.original)
            )
            removed, added = set(first) - set(edited), set(edited) - set(first)
            if rows := [row for row in now if row not in removed] + sorted(added):
                self.change(data=self.original.with_rows(rows))

    def _opens_unfitted(self) -> bool:
        return self.preset == UPLOADED and not self.table.startswith(SAVED) and len(self.original) > 2

    def reset(self) -> None:
        self.load(self.preset, self.opened)
        super().read(url.Link({"ask": self.ask}))
        self.fitting = self._opens_unfitted()

    def change(self, **changes: Any) -> None:
        # The sliders are estimates only of the rows that they were fitted to. Otherwise they are exact.
        if changes.keys() & {"kernel", "noise_variance", "data"}:
            changes["estimated"] = None
        self.study = replace(self.study, **changes)

    def set_input(self, axis: int, value: Any) -> None:
        self.change(inputs=tuple(value if i == axis else each for i, each in enumerate(self.study.inputs)))

    def change_input(self, **changes: Any) -> None:
        self.set_input(self.axis, replace(self.study.inputs[self.axis], **changes))

    @property
    def terms(self) -> Terms:
        return terms_of(self.study.kernel)

    def set_terms(self, index: int, *new: tuple[str, gp.Kernel]) -> None:
        """Put `new` in the place of one term of the kernel."""
        terms = self.terms
        self.change(kernel=joined([*terms[:index], *new, *terms[index + 1 :]]))

    def edit_points(self, remove: Point | None = None, add: Point | None = None) -> None:
        """Remove one row, add one, or both. A point that is there already is not added again."""
        rows = self.study.data.values
        if remove:
            rows = np.delete(rows, np.flatnonzero((rows == remove).all(axis=1))[:1], axis=0)
        if add and not (rows == add).all(axis=1).any():
            rows = np.vstack([rows, add])
        self.change(data=self.study.data.with_rows(within_limit(rows)))  # They keep their error bars.

    def sample_counts(self) -> list[int]:
        """The values of n that this table can afford."""
        # An averaged model is itself slow to make, which takes the other half of the time.
        most = affordable_samples(self.study) / (2 if self.study.member_count() > 1 else 1)
        return [n for n in SAMPLES if n <= max(most, 1_000)]

    def samples(self) -> int:
        return min(self.n, self.sample_counts()[-1])

    def data_range(self) -> tuple[float, float]:
        """The shown input's range in the unedited table, with room to extrapolate."""
        column = self.original.inputs[:, self.axis]
        margin = 0.1 * float(np.ptp(column)) or 0.5 * abs(float(column[0])) or 1.0
        return float(column.min() - margin), float(column.max() + margin)

    def view_range(self) -> tuple[float, float]:
        column = self.study.data.inputs[:, self.axis]
        ends = [*self.data_range(), column.min(), column.max()]
        if self.study.inputs[self.axis].family != "fixed":
            ends += drawing.window(self.study.marginal(self.axis), 0.01)
        return float(min(ends)), float(max(ends))
