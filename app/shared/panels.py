"""The tabs below a result, which both pages share. Only the open tab is computed."""

from collections.abc import Callable, Mapping
from typing import Any

import streamlit as st

import utpa_sim as ut
from uncertainty_lab.shared import charts, theme, widgets
from uncertainty_lab.shared.charts import Distributions
from uncertainty_lab.shared.frame import explained
from utpa_sim.studies import report


def tabs(panels: Mapping[str, Callable[[], object]]) -> None:
    label, tab = widgets.tabs(list(panels))
    with tab, explained():
        panels[label]()


def table(rows: Mapping[str, Mapping[str, str]]) -> None:
    """Figures by method, as one piece of Markdown: `st.table` takes the browser 50 ms longer to draw."""
    st.markdown(theme.markdown_table([{"method": report.TITLES[name], **row} for name, row in rows.items()]))


def captioned(caption: str, figure: Any, key: str) -> None:
    st.caption(caption)
    theme.show(figure, key)


def cdf(distributions: Distributions, name: str) -> None:
    caption = "The area between two of these curves is their W1 distance, in the result's own units."
    captioned(caption, charts.cdf(distributions, name), "cdf")


def tails(distributions: Distributions, name: str) -> None:
    caption = "Rare values, on a log scale. Monte Carlo sees nothing rarer than one in n, so it stops there."
    captioned(caption, charts.tails(distributions, name), "tails")


def atoms(distribution: ut.Distribution, name: str) -> None:
    caption = (
        f"What the UTPA holds: {len(distribution.positions):,} weighted points. The distribution is split "
        "at its mean, then each part at its own mean, and so on; each cell becomes one atom."
    )
    captioned(caption, charts.atoms(distribution, name), "atoms")
    with st.expander("The atoms as numbers"):
        st.dataframe({"position": distribution.positions, "mass": distribution.masses}, height=250)


def summary_table(distributions: Distributions, level: float, extra: Mapping[str, Mapping[str, str]]) -> None:
    scale = report.spread(next(iter(distributions.values())))
    rows = {
        method: {
            "mean": report.number(each.mean(), scale),
            "sd": report.number(each.std(), scale),
            f"{100 * level:g} % interval": report.interval_text(each.interval(level), scale),
            **{title: column.get(method, "") for title, column in extra.items()},
        }
        for method, each in distributions.items()
    }
    table(rows)


def exports(
    *,
    csv: Callable[[], str],
    ux: Callable[[], str],
    figure: Callable[[Any], Any],
    script: Callable[[], str],
    link: str,
) -> None:
    """Each file is made when its button is pressed. `figure` is given the module of Matplotlib plots."""

    def picture(file_format: str) -> Callable[[], bytes]:
        def draw() -> bytes:
            from utpa_sim.studies import plots  # Matplotlib takes half a second to import.

            return plots.figure_bytes(figure(plots), file_format)

        return draw

    files: list[tuple[str, Callable[[], Any], str, str, str]] = [
        ("CSV", csv, "result.csv", "text/csv", "Every method's result, for a spreadsheet."),
        ("Ux string", ux, "result.ux.txt", "text/plain", "The UTPA's atoms in Signaloid's exchange format."),
        ("PNG", picture("png"), "result.png", "image/png", "The figure, for a slide."),
        ("PDF", picture("pdf"), "result.pdf", "application/pdf", "The figure as vectors, for a paper."),
        (
            "Python script",
            script,
            "reproduce.py",
            "text/x-python",
            "Computes the same result without the app.",
        ),
    ]
    with st.container(horizontal=True):
        for label, make, file_name, mime, help in files:
            st.download_button(
                label, make, file_name, mime, help=help, on_click="ignore", icon=":material/download:"
            )
    st.caption(link)
    lines = [line if len(line) < 300 else line[:300] + " …" for line in script().splitlines()]
    if len(lines) > 70:
        lines[12:-20] = ["    # … the download has every line …"]
    st.code("\n".join(lines), language="python")
