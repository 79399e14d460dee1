"""What a model's novelty detector is fitted to, what it is checked against, and how inputs reach it.

A picture is described by its texture and its edges. Arrays, and a photo model's inputs, are described by
their network.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, groupby, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lrd.data import descriptors, unfamiliar
from lrd.errors import LrdError
from lrd.network import BaseNetwork
from lrd.scoring.novelty import FEWEST_INPUTS, WHOLE, NoveltyDetector, NoveltyFeatures, at_length, auc
from lrd.tasks import Task
from lrd.tasks.base import as_image

_DESCRIPTORS: dict[str, Callable[[Tensor], Tensor]] = {
    "edges": descriptors.edges,
    "texture": descriptors.texture,
}
_VALUES_PER_BATCH = 1 << 17
# The largest turn in radians, log zoom, and shift as a share of half the picture.
_NUDGED, _REFRAMED, _OUT_OF_PLACE = (0.25, 0.1, 0.05), (0.3, 0.2, 0.1), (math.pi, 0.6, 0.6)
_MANY_PICTURES = 3000  # so many show most of the variety themselves, and need only a nudge
_LAYOUT_AUC = 0.9  # against the same pictures out of place, above which they share a layout
_ROUNDING = 1e-6
_CHECKS = 24  # inputs of each unfamiliar kind


def _describes_itself(task: Task) -> bool:
    return task.input_is_picture and not task.has_working_size


def shows_hidden_box(task: Task, x: Any) -> bool:
    """Whether a caller's picture has true pixels in the task's hidden box, not NaN or one plain colour."""
    if not (task.hidden and _describes_itself(task)):
        return False
    whole = as_image("x", x, task.input_shape).cpu()
    hidden = whole[:, task.mask] if whole.shape == task.input_shape else torch.zeros(1, 1)
    return bool(((hidden >= 0) & (hidden <= 1)).all() and hidden.diff().any())


def _picture(task: Task, x: Any, whole: bool) -> Tensor:
    seen = task.checked(x, torch.device("cpu"))
    return as_image("x", x, task.input_shape).to(seen) if whole and shows_hidden_box(task, x) else seen


def _batches(pictures: Iterable[Tensor]) -> Iterator[Tensor]:
    for shape, group in groupby(pictures, Tensor.size):
        same = iter(group)
        while batch := list(islice(same, 1 + _VALUES_PER_BATCH // shape.numel())):
            yield torch.stack(batch)


def _joined(batches: Iterable[NoveltyFeatures]) -> NoveltyFeatures:
    if not (batches := list(batches)):
        raise LrdError("there are no inputs")
    return {
        name: torch.cat([at_length(batch[name], first) for batch in batches]).cpu()
        for name, first in batches[0].items()
    }


def _described(task: Task, batches: Iterable[Tensor], name: str, whole: bool) -> NoveltyFeatures:
    return _joined({name: _DESCRIPTORS[name](x if whole else task.visible(x))} for x in batches)


@torch.no_grad()
def _by_network(network: BaseNetwork, inputs: Iterable[Any]) -> NoveltyFeatures:
    task = network.task
    checked = (task.checked(x, network.device) for x in inputs)
    return _joined(network.for_task(task.at_working_size(x)).novelty_features(x[None]) for x in checked)


def _features(network: BaseNetwork, detector: NoveltyDetector, inputs: Iterable[Any]) -> NoveltyFeatures:
    task, whole, names = network.task, detector.sees_hidden_box, detector.names
    if not _DESCRIPTORS.keys() >= set(names):
        return _by_network(network, inputs)
    return _described(task, _batches(_picture(task, x, whole) for x in inputs), names[0], whole)


def scores_of(network: BaseNetwork, detector: NoveltyDetector, inputs: Iterable[Any]) -> Tensor:
    return detector.scores(_features(network, detector, inputs))


# Fitting.


def _moved(pictures: Iterable[Tensor], limits: tuple[float, float, float]) -> Iterator[Tensor]:
    """Each picture turned, zoomed, shifted, and blurred or sharpened, at random."""
    generator = torch.Generator().manual_seed(0)
    for batch in _batches(pictures):
        turn, zoom, across, down, sharpening = 2 * torch.rand(5, len(batch), generator=generator) - 1
        scale = (limits[1] * zoom).exp()
        cos, sin = scale * (limits[0] * turn).cos(), scale * (limits[0] * turn).sin()
        affine = torch.stack([cos, -sin, limits[2] * across, sin, cos, limits[2] * down], 1).view(-1, 2, 3)
        grid = functional.affine_grid(affine, list(batch.shape), align_corners=False)
        moved = functional.grid_sample(batch, grid, "bicubic", "reflection", align_corners=False)
        detail = moved - functional.avg_pool2d(moved, 3, 1, 1, count_include_pad=False)
        yield (moved + (0.25 + 0.75 * sharpening.view(-1, 1, 1, 1)) * detail).clamp(0, 1)


def _fit_to_pictures(
    task: Task, training: list[Tensor], held_out: list[Tensor], whole: bool
) -> NoveltyDetector:
    """Pictures that share a layout, as digits and portraits do, are judged by their edges; others by texture.

    Each also counts slightly moved, since another source frames and focuses its pictures differently.
    """

    def familiar(pictures: list[Tensor], name: str) -> NoveltyFeatures:
        moved = _moved(pictures, _NUDGED if len(training) >= _MANY_PICTURES else _REFRAMED)
        return _described(task, chain(_batches(pictures), moved), name, whole)

    background, misplaced = (
        _described(task, _moved(pictures, _OUT_OF_PLACE), "edges", whole) for pictures in (training, held_out)
    )
    detector = NoveltyDetector.fit(
        familiar(training, "edges"), familiar(held_out, "edges"), background, clustered=True
    )
    if auc(detector.tensors["held_out"], detector.scores(misplaced)) < _LAYOUT_AUC:
        detector = NoveltyDetector.fit(
            familiar(training, "texture"), familiar(held_out, "texture"), clustered=True
        )
    return NoveltyDetector(detector.tensors, whole)


def _fit_by_network(network: BaseNetwork, training: list[Any], held_out: list[Any]) -> NoveltyDetector:
    """A feature that never varies, such as a constant variance, is left out: its rounding would stand out."""
    both = _by_network(network, training), _by_network(network, held_out)
    names = [name for name, values in both[0].items() if not values.allclose(values[:1], _ROUNDING, 0)]
    if not names:
        raise LrdError("novelty needs inputs that differ from one another")
    familiar, others = ({name: features[name] for name in names} for features in both)
    return NoveltyDetector.fit(familiar, others)


def _unfamiliar_inputs(
    task: Task, familiar: list[Any], photographs: Iterable[Tensor]
) -> dict[str, list[Tensor]]:
    rng = np.random.default_rng(0)
    likes = [task.checked(x, torch.device("cpu")) for x in familiar[:_CHECKS]]
    if not task.input_is_picture:
        return {"noise": [x.flatten()[rng.permutation(x.numel())].view_as(x) for x in likes]}
    pictures = {
        "noise": (unfamiliar.noise(x, rng) for x in likes),
        "scribbles": (unfamiliar.scribble(x, rng) for x in likes),
    } | ({} if task.has_working_size else {"photographs": photographs})
    return {
        kind: [unfamiliar.shaped_like(x, one, len(task.frames)) for x, one in zip(likes, own, strict=False)]
        for kind, own in pictures.items()
    }


def fit_detector(
    network: BaseNetwork, inputs: Iterable[Any], held_out: Iterable[Any] | None, photographs: Iterable[Tensor]
) -> NoveltyDetector:
    """A detector of `inputs`, checked against noise, scribbles and `photographs`, which do not change it."""
    task, training = network.task, list(inputs)
    if held_out is None:
        training, held_out = [x for n, x in enumerate(training) if n % 4], training[::4]
    if min(len(training), len(held_out := list(held_out))) < FEWEST_INPUTS:
        raise LrdError(f"novelty needs at least {FEWEST_INPUTS} training inputs, and as many held out")
    strangers = _unfamiliar_inputs(task, held_out, photographs)

    def checked(detector: NoveltyDetector) -> dict[str, Tensor]:
        features = {kind: _features(network, detector, own) for kind, own in strangers.items()}
        return dict(detector.checked_against(features).tensors)

    if not _describes_itself(task):
        detector = _fit_by_network(network, training, held_out)
        with suppress(Exception):  # a user's network may refuse noise in any way, and then goes unchecked
            return NoveltyDetector(checked(detector))
        return detector
    training, held_out = ([_picture(task, x, whole=True) for x in part] for part in (training, held_out))
    tensors = checked(_fit_to_pictures(task, training, held_out, whole=False))
    if np.mean([shows_hidden_box(task, x) for x in held_out]) > 0.5:
        tensors |= {
            WHOLE + key: t for key, t in checked(_fit_to_pictures(task, training, held_out, True)).items()
        }
    return NoveltyDetector(tensors)
