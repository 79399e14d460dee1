"""A chart for each reproduction's record. They draw stored figures, and compute nothing."""

from collections.abc import Sequence
from typing import Any

import plotly.graph_objects as go

from lrd.reproduction import mixtures, published, sources
from lrd.reproduction.methods import METHODS, PAPERS_GAIN, row_names
from lrd.reproduction.novelty import SCORES
from lrd.reproduction.text import LN_10, Record
from uncertainty_lab.ui import theme
from utpa_sim.studies.report import TITLES

_LOG = {"type": "log", "dtick": 1, "exponentformat": "power"}
_DOUBLING = {"type": "log", "tickvals": [4, 8, 16, 32, 64, 128, 256]}
_DASHES = ("solid", "dash", "dot", "dashdot", "longdash")
_PAPER = {"color": theme.ORANGE, "symbol": "diamond", "size": 11}


def _figure(
    x: str, y: str, across: dict[str, Any] | None = None, up: dict[str, Any] | None = None
) -> go.Figure:
    axes = {"xaxis": {"title": x, **(across or {})}, "yaxis": {"title": y, **(up or {})}}
    return go.Figure(layout=theme.layout(360, showlegend=True, **axes))


def _line(figure: go.Figure, name: str, x: Sequence[Any], y: Sequence[Any], style: int, **more: Any) -> None:
    """`style` numbers a colour and a dash, so that lines differ in more than colour."""
    stroke = {"color": theme.PALETTE[style], "dash": _DASHES[style]}
    figure.add_scatter(x=list(x), y=list(y), name=name, **{"mode": "lines+markers", "line": stroke, **more})


def gains(record: Record) -> go.Figure:
    """What LR+D gains over the diagonal with the same weights, here and in the paper."""
    figure = _figure("Weight uncertainty", "Gain over a diagonal (nats)", up={"rangemode": "tozero"})
    found, names = record["over_diagonal"], [METHODS[method] for method in record["over_diagonal"]]
    bars = {"array": [each["standard_error"] for each in found.values()]}
    means = [each["mean"] for each in found.values()]
    figure.add_bar(x=names, y=means, error_y=bars, name="Here", marker_color=theme.BLUE, width=0.5)
    theirs = [
        LN_10 * (published.DIGITS[m, "diagonal"][0][0] - published.DIGITS[m, "joint"][0][0]) for m in found
    ]
    figure.add_scatter(x=names, y=theirs, name="Paper", mode="markers", marker=_PAPER)
    return figure


def _calibration(curves: dict[str, tuple[list[float], int]], levels: list[float]) -> go.Figure:
    percent = {"tickformat": ".0%"}
    figure = _figure("The interval promised", "It held the truth", percent, percent | {"range": [0, 1.02]})
    _line(figure, "As promised", levels, levels, 0, mode="lines", line={"color": theme.GREY, "width": 1})
    for name, (shares, style) in curves.items():
        _line(figure, name, levels, shares, style)
    return figure


def digit_calibration(record: Record) -> go.Figure:
    coverage = record["coverage"]["dropout"]
    curves = {
        "Regions": (coverage["regions"]["joint"], 0),
        "Regions, uncorrelated": (coverage["regions"]["independent"], 1),
        "Pixels": (coverage["pixels"]["joint"], 2),
    }
    return _calibration(curves, coverage["levels"])


def task_calibration(record: Record, variant: str) -> go.Figure:
    curves = {row["task"]: (row["coverage"]["regions"][variant], i) for i, row in enumerate(record["rows"])}
    return _calibration(curves, record["rows"][0]["coverage"]["levels"])


def score_title(row: Record) -> str:
    return f"{', '.join(row_names(row).values())}: {SCORES[row['score']]}"


def novelty(row: Record) -> go.Figure:
    """The paper's Figure 4 for one score."""
    title = SCORES[row["score"]].capitalize() + " (nats)" * (row["score"] == "entropy")
    return score_distributions(row["percentiles"], title)


def score_distributions(curves: dict[str, list[float]], title: str) -> go.Figure:
    """From each set's percentiles. The axis leaves out the far tails."""
    span = [min(curve[1] for curve in curves.values()), max(curve[-3] for curve in curves.values())]
    figure = _figure(title, "Images with a lower score", {"range": span}, {"tickformat": ".0%"})
    for style, (name, curve) in enumerate(
        zip(("Familiar digits", "Unseen 2s", "Clothes"), curves.values(), strict=True)
    ):
        _line(figure, name, curve, [percent / 100 for percent in range(101)], style, mode="lines")
    return figure


def gain_by_columns(record: Record) -> go.Figure:
    ranks, rows = record["ranks"], mixtures.rows_by_name(record)
    figure = _figure("Columns in all", "Gain over a diagonal (nats)", {"type": "log", "tickvals": ranks})
    figure.add_hline(PAPERS_GAIN, line={"color": theme.GREY, "width": 1}, name="Paper", showlegend=True)
    for style, (kind, name) in enumerate({"one": "One Gaussian", "heaviest": "Mixture"}.items()):
        found = [rows[f"{kind}-{rank}"]["gain"] for rank in ranks]
        bars = {"array": [each["standard_error"] for each in found], "thickness": 1, "width": 0}
        _line(figure, name, ranks, [each["mean"] for each in found], style, error_y=bars)
    return figure


def nll_by_steps(record: Record) -> go.Figure:
    figure = _figure("Training steps", "Mean NLL (nats)", {"type": "category"})
    for style, (kind, name) in enumerate(
        {"one": "One Gaussian", "mixture": "Mixture", "diagonal": "Diagonal"}.items()
    ):
        means = [row[kind] and row[kind]["mean"] for row in record["curve"]]
        _line(figure, name, [f"{row['steps']:,}" for row in record["curve"]], means, style)
    return figure


def truncation(record: Record) -> go.Figure:
    figure = _figure("Columns kept by one SVD", "Mean NLL (nats)", _DOUBLING)
    rows = [row for row in record["rows"] if isinstance(row["rank"], int) and row["update_diagonal"]]
    for style, (key, name) in enumerate({"shipped": "Shipped head", "paper": "The paper's head"}.items()):
        _line(figure, name, [row["rank"] for row in rows], [row[key]["nll"]["mean"] for row in rows], style)
    return figure


def heads(record: Record) -> go.Figure:
    figure = _figure("The head's rank", "Mean NLL (nats), 64 columns kept", _DOUBLING)
    for style, head in enumerate(("templates", "convolution")):
        rows = [row for row in record["rows"] if (row["head"], row["kept"]) == (head, 64)]
        means = [row["nll"]["mean"] for row in rows]
        _line(figure, head.capitalize(), [row["rank"] for row in rows], means, style, marker_size=9)
    return figure


def precision(record: Record) -> go.Figure:
    figure = _figure("Condition number of the matrix that is factorised", "float32 error (nats)", _LOG, _LOG)
    for key, name, marker in (("lrd", "lrd", {"color": theme.BLUE, "size": 8}), ("torch", "PyTorch", _PAPER)):
        rows = [row for row in record["rows"] if row[key]]
        figure.add_scatter(
            x=[row["capacitance"] for row in rows],
            y=[row[key] for row in rows],
            text=[f"{row['task']}, S = {row['size']:,}, R = {row['columns']}" for row in rows],
            name=name,
            mode="markers",
            marker=marker,
        )
    return figure


def scaling(record: Record, key: str) -> go.Figure:
    figure = _figure(
        "S, the number of outputs", {"seconds": "Time (s)", "bytes": "Memory (bytes)"}[key], _LOG, _LOG
    )
    for style, form in enumerate(dict.fromkeys(row["form"] for row in record["rows"])):
        rows = [row for row in record["rows"] if row["form"] == form]
        _line(figure, form, [row["size"] for row in rows], [row[key] for row in rows], style)
    return figure


def less_data(record: Record) -> go.Figure:
    figure = _figure("Training digits", "Epistemic variance of a pixel", _LOG, {"rangemode": "tozero"})
    for style, method in enumerate(("dropout", "ensemble")):
        rows = sources.series(record)[method]
        sizes = [row["training_examples"] for row in rows]
        _line(figure, METHODS[method], sizes, [row["epistemic"] for row in rows], style)
    return figure


def more_noise(record: Record) -> go.Figure:
    figure = _figure(
        "sd of the noise in the training targets", "Variance of a pixel", up={"rangemode": "tozero"}
    )
    rows = sources.series(record)["noise"]
    for style, part in enumerate(("aleatoric", "epistemic")):
        _line(figure, part.capitalize(), [row["noise"] for row in rows], [row[part] for row in rows], style)
    return figure


def pareto(record: Record, key: str) -> go.Figure:
    """The GP paper's Figure 1a. The published curves belong only beside its own protocol, "w1"."""
    figure = _figure("Run time (ms)", "W1 distance", _LOG, _LOG)
    for style, method in enumerate(dict.fromkeys(row["method"] for row in record["rows"])):
        rows = [row for row in record["rows"] if row["method"] == method]
        curves = {TITLES[method]: rows}
        if key == "w1" and rows[0]["published"]:
            curves[f"{TITLES[method]}, paper"] = [row["published"] for row in rows]
        for name, points in curves.items():
            _line(
                figure,
                name,
                [point["milliseconds"]["mean"] for point in points],
                [point[key]["mean"] for point in points],
                style,
                error_y={"array": [point[key]["sd"] for point in points], "thickness": 1, "width": 0},
                text=[f"r or n = {row['size']:,}" if row["size"] else "" for row in rows],
                opacity=1 if points is rows else 0.4,
                marker_symbol="circle" if points is rows else "diamond-open",
            )
    return figure
