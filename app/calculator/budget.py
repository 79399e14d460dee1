"""The Budget tab: the rounded result, each input's part in it, and the report to keep."""

from dataclasses import replace
from functools import partial

import streamlit as st

import utpa_sim as ut
from uncertainty_lab.calculator import results
from uncertainty_lab.calculator.problem import Problem, calculation_of
from uncertainty_lab.calculator.sheet import LONGEST_TITLE, LONGEST_UNIT, Sheet
from uncertainty_lab.ui.theme import markdown_table, markdown_text
from uncertainty_lab.ui.widgets import bound, control
from utpa_sim.analysis.report import budget_section, correlations_section, summary_section
from utpa_sim.analysis.report_files import Section

_XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
# The column is too narrow for the report's headings.
_SHORT_HEADER = ("Input", "Value", "u", "ν", "c", "|c|·u", "S first", "S total")
_LEGEND = (
    "u is the standard uncertainty, ν its degrees of freedom, c the sensitivity coefficient, |c|·u the "
    "contribution, and S stands for Sobol."
)


def show_section(section: Section) -> None:
    if section.rows:
        header = [markdown_text(name) for name in section.header]
        rows = [[markdown_text(cell.text) for cell in row] for row in section.rows]
        st.markdown(markdown_table([dict(zip(header, row, strict=True)) for row in rows]))
    if section.lines:
        st.caption(" ".join(map(markdown_text, section.lines)))


def _downloads(sheet: Sheet, report: ut.Report, outputs: tuple[str, ...], output: str) -> None:
    def labelled() -> ut.Report:
        # Read at the click, which may come before the page has been redrawn with a new title.
        units = {name: sheet.units.get(name, "") for name in outputs}
        return replace(report, title=sheet.title.strip() or report.title, unit=units)

    with st.container(horizontal=True, vertical_alignment="bottom"):
        control(
            st.text_input,
            f"Unit of {markdown_text(output)}",
            sheet.units.get(output, ""),
            partial(sheet.set_unit, output),
            key=f"unit.{output}",
            max_chars=LONGEST_UNIT,
            width=130,
            help="Printed beside the result. It takes no part in the calculation.",
        )
        help = "Say what was measured, when and by whom."
        bound(
            st.text_input,
            "Title of the report",
            sheet,
            "title",
            max_chars=LONGEST_TITLE,
            placeholder=report.title,
            help=help,
        )
        for label, make, name, mime, help in (
            (
                "HTML report",
                lambda: labelled().html(),
                "report.html",
                "text/html",
                "A web page to print or file.",
            ),
            ("Spreadsheet", lambda: labelled().xlsx(), "report.xlsx", _XLSX, "The same, with all digits."),
        ):
            st.download_button(
                label, make, name, mime, help=help, on_click="ignore", icon=":material/download:"
            )


def show_budget(sheet: Sheet, problem: Problem, output: str) -> None:
    report = results.report(problem, sheet.level, sheet.r, sheet.digits)
    budget, unit = report[output], sheet.units.get(output, "")
    inputs, summary = budget_section(budget), summary_section(budget, unit)
    verdict, *remarks = summary.lines

    st.markdown(f"**{markdown_text(budget.statement(unit))}**")
    st.markdown(
        markdown_text(verdict),
        help="JCGM 101's test: both ends of first order's interval must be right to half a unit in the last "
        "stated digit of the standard uncertainty. Set the digits under Coverage and accuracy.",
    )
    _downloads(sheet, report, calculation_of(problem).formula.outputs, output)
    if inputs.rows:
        show_section(inputs._replace(header=_SHORT_HEADER, lines=[_LEGEND, *inputs.lines]))
    show_section(summary._replace(lines=remarks))
    show_section(correlations_section(budget))
