"""Exploring a file of predictions from anyone's model."""

import math

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

import lrd
from lrd.data.notices import notices_to
from lrd.layers import is_one_picture, layers_of, one_class, one_layer, telling_layers
from lrd.maps import maps_of
from lrd.rendering import FIELD_COLOURS
from lrd.storage.weight_samples import MAX_COLUMNS
from uncertainty_lab.images import panels
from uncertainty_lab.images.catalogue import MAX_FACTOR_ENTRIES, MAX_VALUE
from uncertainty_lab.images.scene import Scene
from uncertainty_lab.images.state import NEW_SHAPE, ImagesState
from uncertainty_lab.images.subjects import Subject
from uncertainty_lab.runtime.compute import Cost, Load, compute
from uncertainty_lab.ui import theme, uploads
from uncertainty_lab.ui.widgets import choice

MAX_ENTRIES = 1024 * 1024 * 3
_TOGETHER = -2
_STYLES = {2: "As flow", 3: "As colour"}

FORMAT_HELP = """
Save what T networks, or T dropout passes, predict for **one** input, as npz or safetensors. A file that
`lrd predict` wrote works too. Images can be up to 1024×1024×3, with channels first or last. For a file to
try, choose another task, then Take it away, then Distribution.

| array | shape | |
| --- | --- | --- |
| `means` | (T, C, H, W) or (T, H, W) | required |
| `variances` | like `means` | optional: each network's own variance |
| `factors` | like `means`, then R | optional: each network's low-rank factor |
| `truth` | like one of the means | optional: for scoring and revealing; NaN where unknown |
| `input` | (C, H, W) or (H, W) | optional: shown beside the prediction |
| `variables`, `units` | (C,) text | optional: each channel's name and unit |
| `latitude` | (H,) | optional: puts north up |

```python
means = np.stack([network(x) for network in ensemble])
np.savez("mine.npz", means=means, truth=y)
```

With only one network, fit its errors first, on examples that it was not trained on:

```python
model = lrd.fit(network, inputs, targets)
lrd.Prediction.of(model, x, y).save("mine.safetensors")
```
"""


def _read(file: uploads.File) -> tuple[lrd.Prediction, list[str]]:
    """The prediction, and any warnings about how it was read."""
    name = file.name
    notices: list[str] = []
    with st.spinner("Reading the predictions…"), notices_to(notices.append):
        prediction = compute(
            None, lambda: lrd.load_prediction(file.content, name, rank=None), Cost(Load.FILE)
        )
    shape = prediction.task.output_shape
    if math.prod(shape) > MAX_ENTRIES:
        size = "×".join(map(str, (*shape[1:], shape[0])))
        raise lrd.LrdError(f"{name}: its images are {size}, and this page shows up to 1024×1024×3 values")
    joint = prediction.uncertainty.with_rank(MAX_FACTOR_ENTRIES // prediction.task.size).joint
    if min(joint.rank, joint.size) > MAX_COLUMNS:
        raise lrd.LrdError(f"{name}: its factor has {joint.rank:,} columns, and the limit is {MAX_COLUMNS:,}")
    known = [joint.mean, joint.stddev, *(t for t in (prediction.input, prediction.truth) if t is not None)]
    if any((values.abs() > MAX_VALUE).any() for values in known):
        raise lrd.LrdError(f"{name}: it holds values beyond ±{MAX_VALUE:g}; rescale them")
    return prediction, notices


def _layer(state: ImagesState, prediction: lrd.Prediction, key: str) -> int | None:
    """The one variable or slice to explore, unless the channels are drawn together."""
    u, layers, is_picture = prediction.uncertainty, layers_of(prediction), is_one_picture(prediction)
    if len(layers) == 1 or (is_picture and prediction.task.input_is_picture):
        return None if is_picture else 0
    may_join = len(layers) in _STYLES and not (u.field or u.has_labels)
    titles = {_TOGETHER: _STYLES[len(layers)]} if may_join else {}
    titles |= {number: layer.title for number, layer in enumerate(layers)}
    chosen = state.alone
    if chosen not in titles:
        chosen = _TOGETHER if is_picture else compute(("layer", key), lambda: telling_layers(prediction)[0])
    choice(
        "Show",
        chosen,
        titles,
        lambda new: state.set(alone=new, **NEW_SHAPE),
        key="explorer_alone",
        help="Each variable, lead time or slice is explored alone, in its own units.",
    )
    return None if chosen == _TOGETHER else chosen


def _class(state: ImagesState, classes: int) -> int:
    chosen = min(state.label, classes - 1)
    choice(
        "Class",
        chosen,
        {number: f"Class {number}" for number in range(classes)},
        lambda new: state.set(label=new, **NEW_SHAPE),
        key="explorer_class",
        help="The views show its mask, against the likeliest other class at each pixel.",
    )
    return chosen


def upload(state: ImagesState, messages: DeltaGenerator) -> Subject | None:
    """The uploader, and the last prediction that could be read. `messages` is the place above the view."""
    uploads.uploaded("Predictions", "explorer_predictions", ("npz", "safetensors"), help=FORMAT_HELP)
    found = uploads.last_readable("explorer_predictions", _read, lrd.LrdError, messages)
    if found is None:
        return None
    file, (prediction, notices) = found
    if notices:
        messages.warning(theme.markdown_lines(notices), icon=":material/warning:")
    state.use_file(file.digest)
    layer = _layer(state, prediction, file.sha256)
    has_classes = (
        prediction.uncertainty.has_labels
        and prediction.task.classes > 1
        and prediction.task.output_shape[1] > 1
    )
    label = _class(state, prediction.task.classes) if has_classes else None
    key = f"{file.sha256}/{layer}/{label}"

    def subject() -> Subject:
        whole = prediction if layer is None else one_layer(prediction, layer)
        shown, all_classes = (whole, None) if label is None else (one_class(whole, label), whole)
        return Subject(
            key, shown.task, shown.input, shown.truth, uploaded=shown.uncertainty, all_classes=all_classes
        )

    return uploads.derived("explorer_predictions", "subject", key, subject)


def _map_panels(scene: Scene) -> list[panels.Panel]:
    subject, shown = scene.subject, []
    whole = subject.all_classes or lrd.Prediction(
        scene.uncertainty(), scene.task, subject.input, subject.truth
    )
    colours = {"value": FIELD_COLOURS, "signed": panels.signed_colours(), "size": panels.SPREAD_COLOURS}
    above = {"Input", "Mean", "Diagonal's sd", *(() if subject.all_classes else ("Truth", "Labels"))}
    for title, values, scale, low, high in maps_of(whole, scene.state.part):
        if title not in above:
            shown.append(
                panels.mapped(title, scene, values, colours[scale], low, high)
                if scale
                else panels.picture(title, values)
            )
    return shown


def show_maps(scene: Scene) -> None:
    """The error, the total sd and samples; or for labels, their chances and alternatives."""
    height, width = scene.task.mask.shape
    st.caption("**How wrong it is, and how else it could be.** Each sample or alternative is one whole draw.")
    maps = scene.cached("maps", lambda: _map_panels(scene), theme.is_dark())
    panels.board("explorer_maps", maps, 4 if width > 1.2 * height else 6)
