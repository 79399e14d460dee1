"""A typed formula fitted to a table of standards, and a typed reading turned into a report."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from propcache import cached_property
from scipy import special

import utpa_sim as ut
from utpa_sim.formula import FormulaError, Quantity
from utpa_sim.formula.formula import Formula
from utpa_sim.formula.tokens import canonical_name
from utpa_sim.gp.observations import Observations
from utpa_sim.studies.report import cautions
from utpa_sim.tables.table import name_and_unit

LINE = "a + b*x"
MOST_PARAMETERS, MOST_ROWS = 12, 20_000
_UNLIKELY = 0.001  # a scatter with less probability than this gets a notice
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


def numbers_in(text: str) -> list[float] | None:
    """The numbers of a list such as "3.0, 3.04", or None if the text is something else."""
    parts = re.split(r"[\s,;]+", text.replace("−", "-").strip(" ,;\n"))
    if not all(re.fullmatch(_NUMBER, part) for part in parts) or re.search(r"\d\s+\+", text):
        return None
    if "." not in text and re.search(r"\d,\d", text):
        raise FormulaError("Write decimals with a point, or a space after every comma.")
    return [*map(float, parts)]


def starting_values(text: str) -> tuple[tuple[str, float], ...]:
    """From text such as "a=1, k=0.5"."""
    pair = rf"(\w+)\s*=\s*({_NUMBER})"
    if re.sub(pair, "", text).strip(" ,;"):
        raise FormulaError("Write starting values as a=1, k=0.5.")
    return tuple((canonical_name(name), float(value)) for name, value in re.findall(pair, text))


@dataclass(frozen=True)
class Calibration:
    """`formula` gives the output from x, or from the inputs by their names. Its other names are parameters.

    `start` has starting values for some of them. With `is_absolute`, the error bars are taken as known.
    """

    data: Observations
    formula: str = LINE
    start: tuple[tuple[str, float], ...] = ()
    is_absolute: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        """For pickling, which leaves out the fit."""
        return Calibration, (self.data, self.formula, self.start, self.is_absolute)

    @cached_property
    def fit(self) -> ut.Fit:
        formula, (input_name, _) = Formula(self.formula), name_and_unit(self.data.names[0])
        if self.data.inputs.shape[1] != 1 or len(self.data) > MOST_ROWS:
            raise FormulaError(f"A formula is fitted to one input column, of at most {MOST_ROWS:,} rows.")
        if formula.sources or formula.has_units or len(formula.outputs) > 1:
            raise FormulaError(f"Write one formula of x and its parameters, such as {LINE}, without units.")
        variable = "x" if "x" in formula.names else canonical_name(input_name)
        known = {"e": np.e} if re.search(r"\be *(\^|\*\*)", self.formula) else {}
        names = [name for name in formula.names if name not in (variable, *known)]
        if variable not in formula.names or not 0 < len(names) <= MOST_PARAMETERS:
            raise FormulaError(
                f"The formula needs x and from 1 to {MOST_PARAMETERS} parameters, as in {LINE}."
            )
        if unknown := dict(self.start).keys() - set(names):
            raise FormulaError(f"There is a starting value for {min(unknown)}, which is no parameter.")

        def model(x: Any, *values: float) -> Any:
            return formula({variable: x, **known, **dict(zip(names, values, strict=True))})

        start = [dict(self.start).get(name, 1.0) for name in names] if self.start else None
        dy, dx = self.data.target_sd, self.data.input_sd
        dx = None if dy is None or dx is None else dx[:, 0]
        x, y = self.data.values.T
        fit = ut.curve_fit(model, x, y, start, dy, self.is_absolute, x_sigma=dx, names=names)
        fit.data.labels = self.data.names[0], self.data.names[-1]
        return fit

    def solved(self) -> "Calibration":
        """The same, starting from its best fit, which is then quick to find again."""
        return replace(self, start=tuple(zip(self.fit.names, self.fit.values.tolist(), strict=True)))

    def notices(self) -> list[str]:
        fit, found = self.fit, []
        if self.data.input_sd is not None and self.data.target_sd is None:
            found.append(
                "The input's error bars are not used, since the output has none to weigh them against."
            )
        if fit.data.sigma is not None and special.chdtrc(fit.dof, fit.chi_squared) < _UNLIKELY:
            found.append("The rows miss the curve by more than their error bars allow: try another formula.")
        return found

    def report(
        self,
        reading: str = "",
        level: float = 0.95,
        within: str = "",
        title: str = "",
        r: int | None = None,
    ) -> ut.Report:
        """The fit, and the budget of the input that gave the reading, if there is one.

        `reading` lists replicates, which scatter as the standards do, or is a distribution such as 3 ± 0.1.
        `within` lists the ends of the range to look in, if the curve passes the reading more than once.
        """
        fit = self.fit
        model = self.formula if "=" in self.formula else f"{self.data.names[-1]} = {self.formula}"
        report = ut.Report((), title or "Calibration report", model=model, notes=self.notices(), fit=fit)
        if not reading.strip():
            return report
        readings, (name, unit) = numbers_in(reading), name_and_unit(self.data.names[0])
        ends: Any = numbers_in(within) if within.strip() else None
        if within.strip() and len(set(ends or ())) != 2:
            raise FormulaError("Write the range to look in as its two ends, such as 0, 5.")
        value = readings or Quantity(reading).plain().uncertain()
        inputs = dict(zip(fit.names, fit.parameters, strict=True))
        inputs |= {"reading": value} if isinstance(value, ut.Uncertain) else {}
        budget = ut.budget(fit.invert(value, within=ends), inputs, name=name, level=level, r=r)
        notes = [*report.notes]
        if budget.distribution.undefined > 1e-4:
            notes.append(cautions(budget.distribution)[0])
        if not fit.data.x.min() <= budget.value <= fit.data.x.max():
            notes.append("The reading lies outside the standards, where nothing has checked the curve.")
        if readings and len(readings) > 1:
            ratio = np.var(readings, ddof=1) / fit.scatter(np.mean(readings)) ** 2
            if special.fdtrc(len(readings) - 1, 1e9 if self.is_absolute else fit.dof, ratio) < _UNLIKELY:
                notes.append("The readings scatter far more than the standards: give them as readings(…).")
        return replace(report, budgets=[budget], unit=unit, inputs={"reading": reading.strip()}, notes=notes)
