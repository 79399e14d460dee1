"""Each experiment's charts. They draw the figures of its stored records, and compute nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import plotly.graph_objects as go
import streamlit as st

from lrd.reproduction import mixtures, published, sources
from lrd.reproduction.methods import METHODS, PAPERS_GAIN, row_names
from lrd.reproduction.novelty import SCORES
from lrd.reproduction.text import LN_10, Record
from uncertainty_lab.ui import figures, theme, url
from uncertainty_lab.ui.figures import FROM_ZERO, LOG_AXIS, PERCENT, Trace, scatter
from uncertainty_lab.ui.widgets import control
from utpa_sim.studies.report import TITLES

_HEIGHT = 360
_DOUBLING = {"type": "log", "tickvals": [4, 8, 16, 32, 64, 128, 256]}
_LOG_LOG = {"xaxis": LOG_AXIS, "yaxis": LOG_AXIS}
_DASHES = ("solid", "dash", "dot", "dashdot", "longdash")
_PAPER = {"color": theme.ORANGE, "symbol": "diamond", "size": 11}
_THIN = {"thickness": 1, "width": 0}
_GAIN, _NLL = "Gain over a diagonal (nats)", "Mean NLL (nats)"


def _column(rows: Sequence[Record], path: str) -> list[Any]:
    """Each row's value under a key such as "nll.mean", or None where it has none."""
    values: list[Any] = list(rows)
    for key in path.split("."):
        values = [value and value[key] for value in values]
    return values


def _groups(rows: Sequence[Record], key: str) -> dict[str, list[Record]]:
    return {name: [row for row in rows if row[key] == name] for name in _column(rows, key)}


def _curve(rows: Sequence[Record], x: str, y: str, **more: Any) -> Trace:
    return {"x": _column(rows, x), "y": _column(rows, y), **more}


def _lines(curves: Mapping[str, Trace]) -> list[Trace]:
    """Each in a colour and a dash of its own, so that they differ in more than colour."""
    return [
        {"name": name, "mode": "lines+markers", "line": {"color": colour, "dash": dash}} | curve
        for (name, curve), colour, dash in zip(curves.items(), cycle(theme.PALETTE), cycle(_DASHES))
    ]


def _chart(curves: Mapping[str, Trace], x: str, y: str, **layout: Any) -> go.Figure:
    return figures.figure(_lines(curves), x, y, _HEIGHT, **layout)


def _side_by_side(**captioned: tuple[go.Figure, str]) -> None:
    columns = st.columns(len(captioned), gap="large")
    for column, (key, (figure, caption)) in zip(columns, captioned.items(), strict=True):
        with column:
            figures.show(figure, f"results_{key}")
            st.caption(caption)


def _coverage(shares: Mapping[str, list[float]], levels: list[float]) -> go.Figure:
    curves = {name: {"x": levels, "y": held} for name, held in shares.items()}
    return figures.coverage(levels, _lines(curves), _HEIGHT)


def _score_distributions(percentiles: Mapping[str, list[float]], title: str) -> go.Figure:
    """The axis leaves out the far tails."""
    sets, shares = percentiles.values(), [percent / 100 for percent in range(101)]
    span = [min(scores[1] for scores in sets), max(scores[-3] for scores in sets)]
    curves = {
        name: {"x": scores, "y": shares, "mode": "lines"}
        for name, scores in zip(("Familiar digits", "Unseen 2s", "Clothes"), sets, strict=True)
    }
    return _chart(curves, title, "Images with a lower score", xaxis={"range": span}, yaxis=PERCENT)


def digits(record: Record) -> None:
    found, coverage = record["over_diagonal"], record["coverage"]["dropout"]
    names, gains = [METHODS[method] for method in found], list(found.values())
    errors = {"array": _column(gains, "standard_error")}
    theirs = [
        LN_10 * (published.DIGITS[m, "diagonal"][0][0] - published.DIGITS[m, "joint"][0][0]) for m in found
    ]
    traces = [
        figures.bars(names, _column(gains, "mean"), theme.BLUE, name="Here", error_y=errors, width=0.5),
        scatter(names, theirs, "markers", name="Paper", marker=_PAPER),
    ]
    shares = {
        "Regions": coverage["regions"]["joint"],
        "Regions, uncorrelated": coverage["regions"]["independent"],
        "Pixels": coverage["pixels"]["joint"],
    }
    _side_by_side(
        gains=(
            figures.figure(traces, "Weight uncertainty", _GAIN, _HEIGHT, yaxis=FROM_ZERO),
            "How much likelier the true digits become with correlations. Bars are ± one standard error.",
        ),
        calibration=(
            _coverage(shares, coverage["levels"]),
            "Without correlations, an interval for a region's sum is far too narrow. Single pixels are "
            "over-covered, since most are exactly black.",
        ),
    )


def other_tasks(record: Record) -> None:
    def coverage(variant: str) -> go.Figure:
        shares = {row["task"]: row["coverage"]["regions"][variant] for row in record["rows"]}
        return _coverage(shares, record["rows"][0]["coverage"]["levels"])

    _side_by_side(
        correlated=(coverage("joint"), "Intervals for a region's sum, with correlations…"),
        independent=(coverage("independent"), "…and the same predictions without them."),
    )


@dataclass
class _Novelty(url.State):
    score: str = url.text("MC dropout, LR+D, SVD: entropy")


def novelty(record: Record) -> None:
    rows = {f"{', '.join(row_names(row).values())}: {SCORES[row['score']]}": row for row in record["rows"]}
    left, right = st.columns([1, 2], gap="large")
    help = "The weight uncertainty, the covariance, and the figure that an image is judged by."
    state = url.state(_Novelty)
    chosen = state.score if state.score in rows else state.default("score")
    control(left.radio, "Score", chosen, state.setter("score"), options=list(rows), key="score", help=help)
    row = rows[chosen]
    title = SCORES[row["score"]].capitalize() + " (nats)" * (row["score"] == "entropy")
    caption = "Figure 4. The further right of the blue curve another lies, the better those images stand out."
    with right:
        _side_by_side(novelty=(_score_distributions(row["percentiles"], title), caption))


def ablations(truncation: Record, heads: Record) -> None:
    truncated = [row for row in truncation["rows"] if isinstance(row["rank"], int) and row["update_diagonal"]]
    by_columns = {
        "Shipped head": _curve(truncated, "rank", "shipped.nll.mean"),
        "The paper's head": _curve(truncated, "rank", "paper.nll.mean"),
    }
    by_head = _groups([row for row in heads["rows"] if row["kept"] == 64], "head")
    by_rank = {
        head.capitalize(): _curve(by_head[head], "rank", "nll.mean", marker={"size": 9})
        for head in ("templates", "convolution")
    }
    _side_by_side(
        truncation=(
            _chart(by_columns, "Columns kept by one SVD", _NLL, xaxis=_DOUBLING),
            "What each doubling of the columns kept buys. Lower is better.",
        ),
        heads=(
            _chart(by_rank, "The head's rank", f"{_NLL}, 64 columns kept", xaxis=_DOUBLING),
            "What a wider head buys, for the same training.",
        ),
    )


def precision(record: Record) -> None:
    def points(key: str, marker: Trace) -> Trace:
        rows = [row for row in record["rows"] if row[key]]
        notes = [f"{row['task']}, S = {row['size']:,}, R = {row['columns']}" for row in rows]
        return _curve(rows, "capacitance", key, mode="markers", marker=marker, text=notes)

    both = {"lrd": points("lrd", {"color": theme.BLUE, "size": 8}), "PyTorch": points("torch", _PAPER)}
    figure = _chart(
        both, "Condition number of the matrix that is factorised", "float32 error (nats)", **_LOG_LOG
    )
    caption = (
        "Each point is one row of the table. PyTorch's class loses digits as the condition number grows."
    )
    _side_by_side(precision=(figure, caption))


def cost(record: Record) -> None:
    def scaling(key: str, title: str) -> go.Figure:
        curves = {form: _curve(rows, "size", key) for form, rows in _groups(record["rows"], "form").items()}
        return _chart(curves, "S, the number of outputs", title, **_LOG_LOG)

    _side_by_side(
        time=(scaling("seconds", "Time (s)"), "Figure 5: the time of one log-likelihood…"),
        memory=(scaling("bytes", "Memory (bytes)"), "…and its memory. A full covariance stops early."),
    )


def two_kinds(record: Record) -> None:
    series = sources.series(record)
    by_data = {
        METHODS[method]: _curve(series[method], "training_examples", "epistemic")
        for method in ("dropout", "ensemble")
    }
    by_noise = {
        part.capitalize(): _curve(series["noise"], "noise", part) for part in ("aleatoric", "epistemic")
    }
    _side_by_side(
        data=(
            _chart(
                by_data, "Training digits", "Epistemic variance of a pixel", xaxis=LOG_AXIS, yaxis=FROM_ZERO
            ),
            "Epistemic uncertainty is what more data should remove…",
        ),
        noise=(
            _chart(
                by_noise, "sd of the noise in the training targets", "Variance of a pixel", yaxis=FROM_ZERO
            ),
            "…and aleatoric uncertainty is the data's own noise.",
        ),
    )


def additions(record: Record, detection: Record, _unfamiliar: Record) -> None:
    ranks, rows = record["ranks"], mixtures.rows_by_name(record)

    def gains(kind: str) -> Trace:
        found = [rows[f"{kind}-{rank}"]["gain"] for rank in ranks]
        errors = {"array": _column(found, "standard_error"), **_THIN}
        return {"x": ranks, "y": _column(found, "mean"), "error_y": errors}

    by_columns = {"One Gaussian": gains("one"), "Mixture": gains("heaviest")}
    columns = _chart(by_columns, "Columns in all", _GAIN, xaxis={"type": "log", "tickvals": ranks})
    columns.add_hline(PAPERS_GAIN, line={"color": theme.GREY, "width": 1}, name="Paper", showlegend=True)
    steps = [f"{row['steps']:,}" for row in record["curve"]]
    by_steps = {
        name: {"x": steps, "y": _column(record["curve"], f"{kind}.mean")}
        for kind, name in {"one": "One Gaussian", "mixture": "Mixture", "diagonal": "Diagonal"}.items()
    }
    st.caption("Nothing on this tab is the paper's method. It shows what else its digits allow.")
    _side_by_side(
        columns=(columns, "What more columns buy. Bars are ± one standard error."),
        steps=(
            _chart(by_steps, "Training steps", _NLL, xaxis={"type": "category"}),
            "Training helps the diagonal too. Lower is better.",
        ),
        detection=(
            _score_distributions(detection["percentiles"], "Novelty"),
            "Our novelty score, from a network that never saw a 2.",
        ),
    )


def _pareto(record: Record, key: str) -> go.Figure:
    """The GP paper's Figure 1a. The published curves belong only beside its own protocol, "w1"."""

    def curve(points: Sequence[Record], **more: Any) -> Trace:
        errors = {"array": _column(points, f"{key}.sd"), **_THIN}
        return _curve(points, "milliseconds.mean", f"{key}.mean", error_y=errors, **more)

    methods, traces = _groups(record["rows"], "method"), []
    lines = _lines({TITLES[method]: curve(rows) for method, rows in methods.items()})
    for ours, rows in zip(lines, methods.values(), strict=True):
        ours["text"] = [f"r or n = {row['size']:,}" if row["size"] else "" for row in rows]
        traces.append(ours)
        if key == "w1" and rows[0]["published"]:
            faint = {"name": f"{ours['name']}, paper", "opacity": 0.4, "marker": {"symbol": "diamond-open"}}
            traces.append(ours | curve(_column(rows, "published"), **faint))
    return figures.figure(traces, "Run time (ms)", "W1 distance", _HEIGHT, **_LOG_LOG)


def gaussian_process(record: Record) -> None:
    _side_by_side(
        protocol=(
            _pareto(record, "w1"),
            "Figure 1 by the paper's protocol, whose truth is a million samples. Lower left is better.",
        ),
        exact=(_pareto(record, "w1_exact"), "The same runs against the exact truth. Bars are ± one sd."),
    )
