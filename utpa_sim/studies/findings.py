"""What a Gaussian process's checks and analyses found, in sentences that the command and the page share."""

import numpy as np

from utpa_sim import gp
from utpa_sim.gp.propagation.marginals import MUCH_OUTSIDE
from utpa_sim.studies.report import interval_text, number
from utpa_sim.studies.study import Study

_DOUBTFUL = ("overconfident", "uneven", "outliers", "no skill")


def percent(share: float) -> str:
    if 0.995 <= share < 1:
        return "over 99 %"
    return "under 1 %" if 0 < share < 0.005 else f"{100 * share:.0f} %"


def point_text(study: Study, values: np.ndarray, axes: list[int] | None = None) -> str:
    """As in `x = 1.5, y = 2`, with the digits that each column's range calls for."""
    spans = np.ptp(study.data.values, axis=0)
    shown = range(len(values)) if axes is None else axes
    return ", ".join(f"{study.data.names[k]} = {number(values[k], spans[k], 3)}" for k in shown)


def is_doubtful(check: gp.Validation) -> bool:
    """Whether the verdict deserves a notice even if nobody asked for it."""
    return check.verdict in _DOUBTFUL


def verdict(study: Study, check: gp.Validation) -> str:
    covered = (
        f"Predicted from the other rows, {np.rint(check.coverage() * len(check.targets)):,.0f} of the "
        f"{len(check.targets):,} fall inside their 95 % interval"
    )
    match check.verdict:
        case "too few rows":
            return "There are too few rows to check the fit: that takes five."
        case "overconfident":
            return (
                f"The fit is overconfident. {covered}, and the misses are {check.miss_ratio:.1f} times the "
                "size that it expects. It needs more noise, other settings or another kernel."
            )
        case "uneven" if stretch := check.uneven:
            axis, low, high, ratio = stretch
            ends = interval_text((low, high), float(np.ptp(study.data.inputs[:, axis])))
            return (
                f"The fit's intervals are uneven. {covered}, but for {study.data.names[axis]!r} in {ends} "
                f"the misses are {ratio:.2g} times the size that it expects."
            )
        case "outliers":
            worst, count = check.outliers[0], len(check.outliers)
            cells = zip(study.data.names, study.data.values[worst], strict=True)
            place = ", ".join(f"{name} = {value:.12g}" for name, value in cells)  # As the table has them.
            rows = "One row does" if count == 1 else f"{count:,} rows do"
            return (
                f"{rows} not fit the rest. {covered}, but the row {place} misses "
                f"by {abs(check.residuals[worst]):.1f} sd. If it is right, large misses are "
                "commoner than the intervals say."
            )
        case "no skill":
            return f"The fit predicts no better than the average output does. {covered}."
        case "underconfident":
            return (
                f"The fit is too cautious. {covered}, and the misses are only {check.miss_ratio:.2g} times "
                "the size that it expects."
            )
    return (
        f"The fit passes its check. {covered}, and it predicts {percent(check.r_squared)} of the output's "
        "variance."
    )


def of_model(study: Study) -> list[str]:
    """Notices about the fit: inducing points, noise that varies, and noise beyond the error bars."""
    notes, data = [], study.data
    if (points := study.model.inducing_points) is not None:
        notes.append(f"All {len(data):,} rows are used, through {len(points):,} inducing points.")
    posterior = study.model.posterior
    for axis, _, factors in study.noise_profile:
        low, high = posterior.noise**0.5 * np.array([min(factors), max(factors)])
        notes.append(
            f"The noise varies along {data.names[axis]!r}: its sd runs from {low:.2g} to {high:.2g}."
        )
    extra, median_target_sd = posterior.scale * study.noise_variance**0.5, data.median_target_sd
    if 0 < median_target_sd < 2 * extra:
        notes.append(
            f"The model adds noise with an sd of {extra:.2g} to the output's error bars, whose median is "
            f"{median_target_sd:.2g}."
        )
    return notes


def extrapolation(study: Study) -> list[str]:
    shares = {name: study.share_outside_data(axis) for axis, name in enumerate(study.data.names[:-1])}
    return [
        f"{100 * share:.0f} % of {name!r} lies outside the data, so that part is extrapolated."
        for name, share in shares.items()
        if share > MUCH_OUTSIDE
    ]


def remedy(study: Study, split: gp.VarianceSplit) -> str:
    """Whether a better sensor or more data would narrow the output more."""
    shares = split.shares
    sensor, data = percent(shares["input"]), percent(shares["model"])
    if shares["input"] > shares["model"]:
        text = f"A better sensor: exact inputs would remove {sensor} of the variance, and more data {data}."
        if len(study.uncertain_axes()) > 1 and np.isfinite(split.by_input).all():
            best = int(split.by_input.argmax())
            share = percent(split.by_input[best] / split.total)
            text += f" Knowing {study.data.names[best]!r} alone would remove {share}."
    else:
        text = f"More data: they could remove {data} of the variance, and exact inputs {sensor}."
    if shares["noise"] > 0.5:
        text += f" Neither helps much, since {percent(shares['noise'])} is the observations' own noise."
    return text


def next_step(study: Study, best: gp.NextObservation) -> str:
    place = point_text(study, best.point, study.uncertain_axes() or None)
    share = percent(best.share)
    return f"The next observation helps most at {place}: it would remove {share} of the model's part."


def diagnostics(answer: gp.Inversion) -> list[str]:
    return [f"{message[0].upper()}{message[1:]}." for message in answer.diagnostics.messages()]


def peak_rows(answer: gp.Inversion) -> list[tuple[str, str, str]]:
    """Each peak's position, probability and own 95 % interval, the likeliest first."""
    rows = []
    for position, probability, (low, high) in sorted(answer.peaks, key=lambda peak: -peak.probability):
        scale = 10 * (high - low)
        rows.append((number(position, scale), percent(probability), interval_text((low, high), scale)))
    return rows
