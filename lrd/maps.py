"""The maps of one picture or layer: how wrong it is, how unsure, and how else it could be."""

from typing import Literal, NamedTuple

import numpy as np
import torch

from lrd.distributions.calibration import LowRankDistribution
from lrd.distributions.labels import LabelUncertainty
from lrd.rendering import Renderer, class_colours, drawn_noise, scale_limit, to_bytes
from lrd.storage.predictions import Prediction

_SAMPLES, _ALTERNATIVES, _MOST_CLASSES = 2, 3, 12


class Map(NamedTuple):
    title: str
    values: np.ndarray
    """A picture's bytes; or (H, W) numbers with NaN for none, which have a `scale` from `low` to `high`."""
    scale: Literal["value", "signed", "size"] | None = None
    low: float = 0.0
    high: float = 1.0


def masks_of(prediction: Prediction, part: str) -> LabelUncertainty:
    """One part's label maps as (H, W), whatever axes of length 1 the output's own shape has."""
    u = prediction.uncertainty
    return LabelUncertainty.of(getattr(u, part), prediction.task.output_shape[1:], u.calibration.class_biases)


def maps_of(prediction: Prediction, part: str = "joint") -> list[Map]:
    """The input and the truth if they are known, and then what that part of the prediction says."""
    renderer, u = Renderer.of(prediction), prediction.uncertainty
    maps = [Map("Input", np.hstack(frames))] if (frames := renderer.inputs()) else []
    if u.has_labels:
        return maps + _label_maps(prediction, renderer, masks_of(prediction, part))
    if renderer.is_field and prediction.input is not None and frames:
        latest = prediction.input[-1].numpy(force=True)
        low, high = float(np.nanmin(latest)), float(np.nanmax(latest))
        is_alike = (
            0.5 < (high - low) / (renderer.high - renderer.low) < 2
            and renderer.low < (low + high) / 2 < renderer.high
        )
        maps = [Map("Input", latest, "value", *((renderer.low, renderer.high) if is_alike else (low, high)))]
    return maps + _value_maps(
        prediction, renderer, part, u.distribution if part == "joint" else getattr(u, part)
    )


def _value_maps(
    prediction: Prediction, renderer: Renderer, part: str, distribution: LowRankDistribution
) -> list[Map]:
    gaussian, truth = getattr(prediction.uncertainty, part), prediction.truth

    def output(title: str, values: torch.Tensor) -> Map:
        if renderer.is_field:
            return Map(title, renderer.maps(values)[0], "value", renderer.low, renderer.high)
        return Map(title, renderer.partly_known(renderer.whole(values)))

    maps = [output("Mean", gaussian.mean)]
    if truth is not None:
        target = prediction.task.select(truth).to(gaussian.mean)
        errors = renderer.maps(gaussian.mean - target)
        if len(errors) == 1:
            error = Map("Error: mean − truth", errors[0], "signed", -scale_limit(errors), scale_limit(errors))
        else:
            sizes = np.sqrt(np.square(errors).mean(0))
            error = Map("Error's size", sizes, "size", 0, scale_limit(sizes))
        maps = [output("Truth", target), *maps, error]
    noise = drawn_noise(gaussian)
    total = [("Total sd", gaussian.variance)] if noise[0] == "Diagonal's sd" else []
    for title, variances in (*total, noise):
        maps.append(Map(title, spread := renderer.spread(variances), "size", 0, scale_limit(spread)))
    samples = distribution.sample((_SAMPLES,), torch.Generator().manual_seed(0))
    return maps + [output(f"Sample {number}", sample) for number, sample in enumerate(samples, 1)]


def _label_maps(prediction: Prediction, renderer: Renderer, masks: LabelUncertainty) -> list[Map]:
    def drawn(title: str, labels: torch.Tensor) -> Map:
        return Map(title, renderer.picture(masks.indicators(labels).view(-1, *masks.shape).float().cpu()))

    maps, chances = [drawn("Labels", masks.labels)], masks.probability.cpu()
    if (truth := prediction.truth) is not None:
        wrong = (masks.indicators(masks.labels).cpu() != truth).any(0)
        where_wrong = Map("Wrong, in white", to_bytes((wrong & ~truth[0].isnan())[None].float()))
        maps = [Map("Truth", renderer.partly_known(truth)), *maps, where_wrong]
    if masks.classes == 1:
        maps.append(Map("Probability", chances.numpy(), "size"))
    else:
        maps.append(Map("Chance of another label", 1 - chances.amax(0).numpy(), "size"))
    maps += [
        drawn(f"Alternative {n}", labels) for n, labels in enumerate(masks.sample_labels(_ALTERNATIVES), 1)
    ]
    if masks.classes > 1:  # each in its own colour, so that these maps are the key to the others
        colours, totals = class_colours(masks.classes)[..., None, None], chances.sum((1, 2))
        for number in sorted(totals.argsort(descending=True)[:_MOST_CLASSES].tolist()):
            maps.append(Map(f"Chance of class {number}", to_bytes(chances[number] * colours[number])))
    return maps
