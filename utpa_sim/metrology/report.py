"""A measurement's report for a calibration file: the same tables as text, HTML or a spreadsheet."""

import base64
import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

from utpa_sim.distributions.drawing import figure_bytes, small_picture
from utpa_sim.distributions.rounding import at_place_of
from utpa_sim.errors import UncertaintyError
from utpa_sim.files import write_atomically
from utpa_sim.metrology import report_files
from utpa_sim.metrology.budget import Budget, BudgetRow, missing_moments, sd_or_half_width, unit_for
from utpa_sim.metrology.fit import Fit
from utpa_sim.metrology.joint import Joint
from utpa_sim.metrology.report_files import ReportCell, ReportSection

SUFFIXES = (".html", ".xlsx")
COLUMNS = (
    "Input",
    "Value",
    "Standard uncertainty",
    "Degrees of freedom",
    "Sensitivity coefficient",
    "Contribution",
    "Sobol first order",
    "Sobol total",
)
_MOST_LISTED = 200  # of a fit's rows
_MISSING = ReportCell("does not exist")


@dataclass(frozen=True, repr=False)
class Report:
    """A report of `budgets`: one Budget, or one for each output with their `joint`. `str` gives it as text.

    `title` heads a saved file. `unit` labels results that have no unit of their own, and may map their names
    to units. `model` is the measurement's formula and `inputs` each input's text by name, as their author
    wrote them. `notes` lists closing remarks. `fit` adds a fitted curve with its standards, and may stand
    alone. No text is ever read as markup or as a spreadsheet's formula.
    """

    budgets: Budget | Sequence[Budget] = ()
    title: str = "Uncertainty report"
    unit: str | Mapping[str, str] = ""
    model: str = ""
    inputs: Mapping[str, str] = field(default_factory=dict)
    joint: Joint | None = None
    notes: Sequence[str] = ()
    fit: Fit | None = None

    def __post_init__(self) -> None:
        are_budgets = all(isinstance(each, Budget) for each in self.all_budgets)
        if not are_budgets or not (self.all_budgets or self.fit):
            raise UncertaintyError("a report needs a budget, a list of them, or fit=")
        names = [each.name for each in self.all_budgets]
        if not isinstance(self.unit, str) and (unknown := self.unit.keys() - set(names)):
            raise UncertaintyError(f"a unit is given for {min(unknown)!r}, which is not an output")

    @property
    def all_budgets(self) -> Sequence[Budget]:
        """The budgets as a sequence, even if there is only one."""
        return self.budgets if isinstance(self.budgets, Sequence) else [self.budgets]

    def unit_of(self, budget: Budget) -> str:
        """The unit that the report gives to one `budget`."""
        label = self.unit if isinstance(self.unit, str) else self.unit.get(budget.name, "")
        return unit_for(budget, label)

    def __getitem__(self, name: str) -> Budget:
        return {each.name: each for each in self.all_budgets}[name]

    def _sections(self) -> list[ReportSection]:
        sections = [
            ReportSection("Result", lines=[each.statement(self.unit_of(each)) for each in self.all_budgets])
        ]
        if self.model or self.inputs:
            stated = [f"{name} = {text}" for name, text in self.inputs.items()]
            sections.append(ReportSection("Model", lines=[*self.model.splitlines(), *stated], is_code=True))
        for each in self.all_budgets:
            sections += [budget_section(each), summary_section(each, self.unit_of(each))]
        sections += map(correlations_section, self.all_budgets[:1])
        if self.joint is not None:
            sections += joint_sections(self.joint, self.all_budgets[0].level)
        if self.fit:
            picture = partial(_fit_picture, self.fit)
            sections += [fit_section(self.fit), _standards_section(self.fit)._replace(picture=picture)]
        sections.append(ReportSection("Notes", lines=self.notes))
        return [section for section in sections if section.rows or section.lines]

    def __str__(self) -> str:
        return report_files.text(self._sections())

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return report_files.fragment(self._sections())

    def html(self) -> str:
        """One self-contained page, without scripts."""
        return report_files.html(self.title, self._sections())

    def xlsx(self) -> bytes:
        """A workbook whose numbers keep all their digits."""
        return report_files.xlsx(self.title, self._sections())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the report to `path`, which ends in .html or .xlsx."""
        suffix = Path(path).suffix.lower()
        if suffix not in SUFFIXES:
            raise UncertaintyError(f"a report's name must end in {' or '.join(SUFFIXES)}")
        write_atomically(path, self.html() if suffix == ".html" else self.xlsx())


def _number(value: float, scale: float, digits: int) -> ReportCell:
    return ReportCell(at_place_of(value, scale, digits), value)


def _moment(value: float, scale: float, digits: int) -> ReportCell:
    return _number(value, scale, digits) if math.isfinite(value) else _MISSING


def _figure(value: float, digits: int = 3) -> ReportCell:
    if not math.isfinite(value):
        return _number(value, 0, digits)
    return ReportCell(re.sub(r"e\+?(-?)0*", r"e\1", f"{value + 0.0:.{digits}g}"), value)


def _dof(value: float) -> ReportCell:
    if value > 1e6:
        return ReportCell("∞")
    return ReportCell(f"{value:.0f}", value) if value > 100 else _figure(value)


def _share(value: float) -> ReportCell:
    return ReportCell("–") if math.isnan(value) else ReportCell(f"{100 * value:.0f} %", value, is_share=True)


def _row(row: BudgetRow, digits: int) -> list[ReportCell]:
    # A group's shares are shown once, so that the column can be added up.
    shares = (
        [_share(row.first), _share(row.total)]
        if row.name == row.group[0]
        else [ReportCell(f"with {row.group[0]}")] * 2
    )
    value = _moment(row.value, row.standard_uncertainty, digits + 1)
    figures = [
        _figure(row.standard_uncertainty) if math.isfinite(row.standard_uncertainty) else _MISSING,
        _dof(row.dof),
        _figure(row.coefficient, 4),
        _figure(row.contribution),
    ]
    return [ReportCell(f"{row.name} ({row.unit})" if row.unit else row.name), value, *figures, *shares]


def budget_section(budget: Budget) -> ReportSection:
    shares = budget.shares
    if shares.is_resolved:
        error = max(1, round(100 * shares.error))
        note = (
            f"Sobol's indices are shares of the variance, good to about {error} %: "
            "knowing an input removes its first-order index, and knowing all others leaves its total index."
        )
    else:
        note = f"Sobol's indices are {shares.method}."
    if budget.unit:
        note += f" Contributions are in {budget.unit}, and coefficients in that per unit of the input."
    rows = [_row(row, budget.digits) for row in budget.rows]
    return ReportSection(f"Budget of {budget.name}", COLUMNS, rows, [note] if rows else [])


def summary_section(budget: Budget, unit: str = "") -> ReportSection:
    """First order beside the whole distribution, and the verdict between them."""
    unit = unit_for(budget, unit)
    result, digits, percent = budget.distribution, budget.digits + 1, f"{100 * budget.level:g} %"
    scale, (low, high), blank = sd_or_half_width(result), result.interval(budget.level), ReportCell("")
    ends = budget.value - budget.expanded_uncertainty, budget.value + budget.expanded_uncertainty

    def both(name: str, first_order: float, whole: float) -> list[ReportCell]:
        return [ReportCell(name), _moment(first_order, scale, digits), _moment(whole, scale, digits)]

    rows = [
        both("Estimate", budget.value, result.mean()),
        both("Combined standard uncertainty", budget.standard_uncertainty, result.std()),
        [ReportCell("Effective degrees of freedom"), _dof(budget.dof), blank],
        [ReportCell(f"Coverage factor for {percent}"), _number(budget.coverage_factor, 1.0, 3), blank],
        [ReportCell("Expanded uncertainty"), _number(budget.expanded_uncertainty, scale, digits), blank],
        both(f"Lower end of {percent} interval", ends[0], low),
        both(f"Upper end of {percent} interval", ends[1], high),
    ]
    lines = [str(budget.verdict)]
    if math.isfinite(budget.expanded_uncertainty) and not budget.verdict.adequate:
        lines.append(f"First order gives {budget.first_order_statement(unit)}.")
    if missing := missing_moments(result):
        lines.append(f"The distribution's tails are so heavy that {missing}. Its interval holds regardless.")
    elif budget.dof < 100 and result.std() > 1.01 * budget.standard_uncertainty:
        lines.append("An estimate with few degrees of freedom is Student's t, whose sd exceeds its scale.")
    if result.undefined > 1e-4:
        lines.append(
            f"The result is undefined with probability {result.undefined:.2g}; this describes the rest."
        )
    lines.append(
        "First order's interval is the estimate ± the expanded uncertainty; the distribution's leaves equal "
        f"probability on either side. The distribution was computed by {result.method}."
    )
    title = f"{budget.name} ({unit})" if unit else budget.name
    header = title, "First order (GUM)", "Distribution (JCGM 101)"
    picture = partial(small_picture, result, ("distribution", (low, high)), ("first order", ends))
    return ReportSection(f"Uncertainty of {budget.name}", header, rows, lines, picture=picture)


def correlations_section(budget: Budget) -> ReportSection:
    rows = [
        [ReportCell(f"{first.name} and {second.name}"), _figure(budget.correlation[i, j].item())]
        for (i, first), (j, second) in combinations(enumerate(budget.rows), 2)
        if abs(budget.correlation[i, j]) > 1e-12
    ]
    return ReportSection("Correlated inputs", ("Inputs", "Correlation"), rows)


def fit_section(fit: Fit, correlations: bool = True) -> ReportSection:
    """The parameters with their correlations, and how closely the curve fits."""
    rows, others = [], fit.names if correlations else ()
    for name, value, error, row in zip(
        fit.names, fit.values, fit.standard_errors, fit.correlation, strict=True
    ):
        cells = [ReportCell(f"{r:.3f}", r) for r in row[: len(others)].tolist()]
        rows.append([ReportCell(name), _number(float(value), error, 3), _figure(float(error)), *cells])
    header = ["Parameter", "Value", "Standard uncertainty", *(f"Correlation with {name}" for name in others)]
    if fit.data.sigma is None:
        scatter = f"The residuals' standard deviation is {fit.scale:.3g}."
    elif fit.is_absolute:
        scatter = f"χ² is {fit.chi_squared:.3g}, and the error bars are taken as stated."
    else:
        scatter = f"χ² is {fit.chi_squared:.3g}, so the error bars are scaled by {fit.scale:.3g}."
    count = f"{len(fit.residuals):,} points leave {fit.dof:,} degree{'s' * (fit.dof != 1)} of freedom."
    return ReportSection("Fitted curve", header, rows, [f"{count} {scatter}"])


def _standards_section(fit: Fit) -> ReportSection:
    data = fit.data
    columns = [(data.labels[0], data.x), ("sd", data.x_sigma), (data.labels[1], data.y), ("sd", data.sigma)]
    given = [
        (name, values[:_MOST_LISTED]) for name, values in columns if values is not None and values.ndim == 1
    ]
    rows = [
        [*(_figure(float(values[k]), 12) for _, values in given), _figure(residual)]
        for k, residual in enumerate(fit.residuals[:_MOST_LISTED].tolist())
    ]
    lines = [f"These are the first {len(rows)} rows."] if len(rows) < len(data.y) else []
    return ReportSection("Standards", [*(name for name, _ in given), "Residual"], rows, lines)


def fit_figure(fit: Fit) -> Any:
    """A Matplotlib figure for a file, which pyplot does not know of."""
    from matplotlib.figure import Figure

    return fit.plot(Figure((5, 4), layout="constrained").subplots()).figure


def _fit_picture(fit: Fit) -> str:
    data = base64.b64encode(figure_bytes(fit_figure(fit), "png")).decode()
    return f'<img src="data:image/png;base64,{data}" width="400" alt="The fitted curve and its residuals">'


def joint_sections(joint: Joint, level: float) -> list[ReportSection]:
    """The outputs' means and correlations with their coverage regions, and their covariance."""
    names, region = joint.names, joint.region(level)
    rows = []
    for (name, each), correlations in zip(
        joint.distributions.items(), joint.correlation.tolist(), strict=True
    ):
        moments = [_moment(moment, sd_or_half_width(each), 3) for moment in (each.mean(), each.std())]
        rows.append([ReportCell(name), *moments, *(ReportCell(f"{r:.3f}", r) for r in correlations)])
    header = ["Output", "Mean", "Standard uncertainty", *(f"Correlation with {name}" for name in names)]
    limits = ", ".join(
        f"{name} from {at_place_of(low, high - low, 3)} to {at_place_of(high, high - low, 3)}"
        for name, (low, high) in zip(names, region.box.tolist(), strict=True)
    )
    lines = [f"A box that holds the outputs together with probability {100 * level:g} %: {limits}."]
    if not all(map(math.isfinite, joint.covariance.flat)):
        lines.append("A tail is too heavy for a covariance; the correlations are those of the central 90 %.")
        return [ReportSection("Outputs together", header, rows, lines)]
    lines.append(f"So does the covariance's ellipsoid, with a coverage factor of {region.k:.2f} (JCGM 102).")
    covariances = [
        [ReportCell(name), *map(_figure, row)]
        for name, row in zip(names, joint.covariance.tolist(), strict=True)
    ]
    return [
        ReportSection("Outputs together", header, rows, lines),
        ReportSection("Covariance of the outputs", ["Output", *names], covariances),
    ]
