"""One visitor's settings on the Gaussian process page, and the ways in which they change."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from uncertainty_lab.gp.sliders import forget_ranges
from utpa_sim import UncertaintyError
from utpa_sim.studies import Observations, Study, Term, affordable_samples, report
from utpa_sim.studies.presets import STUDIES

MAX_ROWS = 3_000  # Every visitor's model is a matrix of this size squared, refactorised at each change.
ATOMS = [2**power for power in range(2, 12)]
SAMPLES = [100, 300, 1_000, 3_000, 10_000, 32_000, 128_000, 512_000]
UPLOADED = "upload"


def _first_n(study: Study) -> int:
    """Few enough samples that a slider answers at once."""
    return 10_000 if affordable_samples(study) > 300_000 else 1_000


@dataclass
class Bench:
    preset: str
    study: Study
    original: Observations  # The table before any edit.
    axis: int = 0  # The input that the figure runs along.
    r: int = 128
    n: int = 10_000
    seed: int = 0
    paths: int = 0
    threshold: float | None = None
    notices: list[str] = field(default_factory=list)
    wants_fit: bool = False
    answered: float | None = None  # The last message from the figure that has been acted on.

    @classmethod
    def of_preset(cls, name: str) -> "Bench":
        study = STUDIES[name].study()
        axis = next(index for index, each in enumerate(study.inputs) if each.family != "fixed")
        return cls(name, study, study.data, axis, n=_first_n(study))

    def load(self, name: str, study: Study | None = None) -> None:
        """Open a preset, or an uploaded table's study."""
        fresh = Bench(name, study, study.data) if study else Bench.of_preset(name)
        self.preset, self.study, self.original, self.axis = name, fresh.study, fresh.original, fresh.axis
        self.n, self.threshold, self.notices, self.wants_fit = _first_n(self.study), None, [], False
        forget_ranges()

    def setter(self, name: str) -> Callable[[Any], None]:
        return lambda value: setattr(self, name, value)

    def change(self, **changes: Any) -> None:
        self.study = replace(self.study, **changes)

    def set_input(self, axis: int, value: Any) -> None:
        self.change(inputs=tuple(value if i == axis else each for i, each in enumerate(self.study.inputs)))

    def change_input(self, **changes: Any) -> None:
        self.set_input(self.axis, replace(self.study.inputs[self.axis], **changes))

    def set_terms(self, index: int, *terms: Term) -> None:
        """Put `terms` in the place of one term of the kernel."""
        first, *rest = (*self.study.kernel[:index], *terms, *self.study.kernel[index + 1 :])
        self.change(kernel=(replace(first, multiplies=False), *rest))

    def new_term(self, family: str, multiplies: bool = False) -> Term:
        return Term.suited_to(family, self.study.data.inputs, multiplies)

    def set_rows(self, rows: Any) -> None:
        if len(rows) > MAX_ROWS:
            raise UncertaintyError(f"This page takes at most {MAX_ROWS:,} observations.")
        self.change(data=Observations(self.study.data.names, rows))

    def toggle_point(self, x: float, y: float, present: bool) -> None:
        rows = self.study.data.values
        if present:
            self.set_rows(np.vstack([rows, [x, y]]))
        else:
            self.set_rows(np.delete(rows, np.flatnonzero((rows == [x, y]).all(axis=1))[:1], axis=0))

    def sample_counts(self) -> list[int]:
        """The values of n that this table can afford."""
        return [n for n in SAMPLES if n <= max(affordable_samples(self.study), 1_000)]

    def samples(self) -> int:
        return min(self.n, self.sample_counts()[-1])

    def data_range(self) -> tuple[float, float]:
        """The shown input's range in the unedited table, with room to extrapolate."""
        column = self.original.inputs[:, self.axis]
        margin = 0.1 * float(np.ptp(column)) or 0.5 * abs(float(column[0])) or 1.0
        return float(column.min() - margin), float(column.max() + margin)

    def view_range(self) -> tuple[float, float]:
        ends = [*self.data_range(), *self.study.data.inputs[:, self.axis]]
        if self.study.inputs[self.axis].family != "fixed":
            ends += report.window(self.study.marginal(self.axis), 0.01)
        return float(min(ends)), float(max(ends))
