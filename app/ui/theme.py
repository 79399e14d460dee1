"""The look that every page shares: colours, and how a visitor's text is shown."""

import html
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

# Okabe and Ito's colour-blind-safe hues. Each is readable on both backgrounds.
BLUE = "#1A85C7"
ORANGE = "#E69F00"
GREEN = "#009E73"
VERMILION = "#D55E00"
PURPLE = "#CC79A7"
SKY = "#56B4E9"
GREY = "#8A8F98"
PALETTE = (BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY)
WEB = Path(__file__).with_name("web")


def is_dark() -> bool:
    """This can lag one run behind the browser, so nothing should become unreadable if it is wrong."""
    is_in_a_page = get_script_run_ctx(suppress_warning=True) is not None
    return is_in_a_page and st.context.theme.type == "dark"


def translucent(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour.removeprefix("#"))
    return f"rgba({red},{green},{blue},{opacity})"


def diverging_scale() -> list[tuple[float, str]]:
    """Blue through the page's own lightness to red, so that zero fades into the background."""
    if is_dark():
        colours = ["#A6D8FF", "#2F7FC1", "#1F1E1D", "#C8501E", "#FFC39B"]
    else:
        colours = ["#08467E", "#62A8D6", "#F7F7F7", "#EE8A5A", "#99220A"]
    return [(index / 4, colour) for index, colour in enumerate(colours)]


def ink() -> str:
    return "#D0D4DB" if is_dark() else "#4A4F59"


def markdown_text(text: object) -> str:
    """Escape a visitor's text for labels, captions and alerts, which Streamlit reads as Markdown."""
    escaped = re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(str(text).split()))
    # Links, emoji and icons are recognised after unescaping; a word joiner hides them.
    return re.sub(r"(?<=:)(?=\S)|(?<=@)|(?<=www)(?=\\\.)", "\u2060", escaped, flags=re.IGNORECASE)


def markdown_lines(texts: Iterable[object]) -> str:
    return "  \n".join(map(markdown_text, texts))


def markdown_table(rows: Sequence[Mapping[str, str]]) -> str:
    """Rows of trusted text. Columns of words are aligned left, and those of figures right."""
    columns = list(rows[0])
    rules = [
        ":--" if rows[0][name][:1].isalpha() and rows[-1][name][:1].isalpha() else "--:" for name in columns
    ]
    return "\n".join(
        f"| {' | '.join(cells)} |" for cells in [columns, rules, *(row.values() for row in rows)]
    )


def plotly_text(text: object) -> str:
    """Escape a visitor's text for Plotly's titles and legends, which take a subset of HTML."""
    return html.escape(str(text), quote=False)
