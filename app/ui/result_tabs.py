"""The tabs below a result on the Gaussian process and Calculator pages. Only the open tab is computed."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import streamlit as st

import utpa_sim as ut
from uncertainty_lab.ui import charts, figures, theme, url, widgets
from uncertainty_lab.ui.charts import Distributions
from uncertainty_lab.ui.widgets import download
from uncertainty_lab.ui.workbench import errors_shown
from utpa_sim.distributions import drawing
from utpa_sim.studies import report
from utpa_sim.studies.exceedance import Exceedance, chance_text, is_upper_tail, probability_text, tail_of

_MAX_INPUTS, _MAX_DESIGN_POINTS = 8, 3


def tabs(panels: Mapping[str, Callable[[], object]]) -> None:
    label, tab = widgets.tabs(list(panels))
    with tab, errors_shown():
        panels[label]()


def table(rows: Mapping[str, Mapping[str, str]]) -> None:
    """Figures by method, as one piece of Markdown: `st.table` takes the browser 50 ms longer to draw."""
    st.markdown(theme.markdown_table([{"method": report.TITLES[name], **row} for name, row in rows.items()]))


def captioned(caption: str, figure: Any, key: str) -> None:
    st.caption(caption)
    figures.show(figure, key)


def curve_tabs(distributions: Distributions, name: str) -> dict[str, Callable[[], object]]:
    """The tabs that need nothing but the distributions."""
    of_cdf = "The area between two of these curves is their W1 distance, in the result's own units."
    of_tails = "Rare values, on a log scale. Monte Carlo sees nothing rarer than one in n, so it stops there."
    return {
        "CDF": lambda: captioned(of_cdf, charts.cdf(distributions, name), "cdf"),
        "Tails": lambda: captioned(of_tails, charts.tails(distributions, name), "tails"),
        "Atoms": lambda: _atoms(distributions["utpa"], name),
    }


def _atoms(distribution: ut.Distribution, name: str) -> None:
    caption = (
        f"What the UTPA holds: {len(distribution.positions):,} weighted points. The distribution is split "
        "at its mean, then each part at its own mean, and so on; each cell becomes one atom."
    )
    captioned(caption, charts.atoms(distribution, name), "atoms")
    with st.expander("The atoms as numbers"):
        st.dataframe({"position": distribution.positions, "mass": distribution.masses}, height=250)


def summary_table(distributions: Distributions, level: float, extra: Mapping[str, Mapping[str, str]]) -> None:
    scale = report.spread(next(iter(distributions.values())))

    def moment(value: float) -> str:
        return report.number(value, scale) if math.isfinite(value) else "does not exist"

    rows = {
        method: {
            "mean": moment(each.mean()),
            "sd": moment(each.std()),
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
    """`figure` is given the module of Matplotlib plots."""

    def picture(file_format: str) -> bytes:
        from utpa_sim.studies import plots  # Matplotlib takes half a second to import.

        return plots.figure_bytes(figure(plots), file_format)

    with st.container(horizontal=True):
        download("CSV", csv, "result.csv", "Every method's result, for a spreadsheet.")
        download("Ux string", ux, "result.ux.txt", "The UTPA's atoms in Signaloid's exchange format.")
        download("PNG", lambda: picture("png"), "result.png", "The figure, for a slide.")
        download("PDF", lambda: picture("pdf"), "result.pdf", "The figure as vectors, for a paper.")
        download("Python script", script, "reproduce.py", "Computes the same result without the app.")
    st.caption(link)
    lines = [line if len(line) < 300 else line[:300] + " …" for line in script().splitlines()]
    if len(lines) > 70:
        lines[12:-20] = ["    # … the download has every line …"]
    st.code("\n".join(lines), language="python")


def show_threshold(
    distributions: Distributions,
    name: str,
    state: Any,
    exceedance_at: Callable[[float, bool], Exceedance],
    samples: int,
) -> None:
    """`exceedance_at(state.threshold, is_above)` computes the rarer side. `samples` is Monte Carlo's n."""
    first, value = next(iter(distributions.values())), state.threshold
    low, high = drawing.window(first)
    if value is None:
        value = float(report.number(float(first.ppf(0.9)), high - low, 3))
    left, right = st.columns(2, gap="medium")
    with left:
        widgets.control(
            st.number_input,
            "Threshold",
            value,
            state.setter("threshold"),
            step=float(f"{(high - low) / 50:.0e}"),
            format="%.15g",
            key="threshold",
            help="A limit that matters to you, in the result's units. It may lie far out in either tail.",
        )
    with right:
        caption = "A decision often hangs on one such number, and a normal curve can get it badly wrong."
        captioned(caption, charts.exceedance(distributions, name, value), "exceedance")
    with left:
        exceedance = exceedance_at(value, is_upper_tail(first, value))
        _probabilities(distributions, exceedance, samples)
    if exceedance.design_points:
        _design_points(exceedance, name)


def _probabilities(distributions: Distributions, exceedance: Exceedance, samples: int) -> None:
    found, rows = exceedance.probability, {}
    for method, distribution in distributions.items():
        drawn = samples if method == "monte_carlo" else None
        tail = (
            found
            if method == "utpa"
            else tail_of(distribution, exceedance.threshold, exceedance.is_above, drawn)
        )
        sides = [probability_text(tail), probability_text(tail, opposite=True)]
        sides = sides if exceedance.is_above else sides[::-1]
        rows[method] = dict(zip(("probability above it", "at or below it"), sides, strict=True))
    table(rows)
    st.caption(_accuracy_text(found), help=f"Method: {theme.markdown_text(found.method)}.")


def _accuracy_text(found: ut.Probability) -> str:
    if found.is_bound:
        return "The UTPA's search could not measure so rare a case, so it gives only an upper limit."
    if found.error <= 1e-6 * found.value:
        return "The UTPA's figure is exact."
    error = chance_text(found.error, 1)
    return f"The UTPA's figure is good to ± {error}. It seeks out the rare cases that sampling waits for."


def _design_points(exceedance: Exceedance, name: str) -> None:
    side = "above" if exceedance.is_above else "at or below"
    points = exceedance.design_points[:_MAX_DESIGN_POINTS]
    outcome = f"{theme.markdown_text(name)} to end up {side} {url.text_of(exceedance.threshold)}"
    st.markdown(f"**The most likely way for {outcome}**")
    lines = [
        [
            theme.markdown_text(label),
            exceedance.median_text(label),
            *(exceedance.value_text(point, label) for point in points),
        ]
        for label in exceedance.by_importance()[:_MAX_INPUTS]
    ]
    if points[0].unnamed:
        lines.append(["the model's own uncertainty", "0 sd", *(f"{each.unnamed:.1f} sd" for each in points)])
    titles = ["input", "usually", "most likely way", "second way", "third way"]
    st.markdown(theme.markdown_table([dict(zip(titles, line, strict=False)) for line in lines]))
    st.caption(
        "Beside each value is how unusual it is, in standard deviations of a normal. The most unusual is the "
        "one to guard against. Engineers call this the design point."
    )
