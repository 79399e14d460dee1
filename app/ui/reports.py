"""A report's tables on a page, and the buttons that save it."""

from dataclasses import replace
from typing import Any

import streamlit as st

import utpa_sim as ut
from uncertainty_lab.ui.theme import markdown_table, markdown_text
from uncertainty_lab.ui.widgets import bound, download
from utpa_sim.metrology.report_files import ReportSection

LONGEST_TITLE = 200


def show_section(section: ReportSection) -> None:
    if section.rows:
        header = [markdown_text(name) for name in section.header]
        rows = [[markdown_text(cell.text) for cell in row] for row in section.rows]
        st.markdown(markdown_table([dict(zip(header, row, strict=True)) for row in rows]))
    if section.lines:
        st.caption(" ".join(map(markdown_text, section.lines)))


def report_downloads(state: Any, report: ut.Report) -> None:
    """A box for `state.title`, and the report under that title as a page and as a spreadsheet."""
    help = "Say what was measured, when and by whom."
    bound(
        st.text_input,
        "Title of the report",
        state,
        "title",
        max_chars=LONGEST_TITLE,
        placeholder=report.title,
        help=help,
    )
    titled = replace(report, title=state.title.strip()[:LONGEST_TITLE] or report.title)
    download("HTML report", titled.html, "report.html", "A web page to print or file.")
    download("Spreadsheet", titled.xlsx, "report.xlsx", "The same, with all digits.")
