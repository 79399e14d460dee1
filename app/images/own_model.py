"""Exploring a file of predictions from anyone's model."""

import math
from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

import lrd
from lrd.data.notices import notices_to
from lrd.rendering import one_channel
from lrd.storage.weight_samples import MAX_COLUMNS
from uncertainty_lab.images.catalogue import MAX_FACTOR_ENTRIES, MAX_VALUE
from uncertainty_lab.images.state import NEW_SHAPE, ImagesState
from uncertainty_lab.images.subjects import Subject
from uncertainty_lab.runtime.compute import Cost, Load, compute
from uncertainty_lab.ui import theme, uploads
from uncertainty_lab.ui.widgets import choice

MAX_ENTRIES = 1024 * 1024 * 3
_TOGETHER = {2: "As flow", 3: "As colour"}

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


def _channel(state: ImagesState, prediction: lrd.Prediction) -> int | None:
    """The one channel to explore, unless they are drawn together."""
    count = prediction.task.output_channels
    if count == 1 or (prediction.task.input_is_picture and count in _TOGETHER):
        return None
    titles = {-1: _TOGETHER[count]} if count in _TOGETHER else {}
    titles |= {channel: f"Channel {channel} alone" for channel in range(count)}
    channel = state.alone if state.alone in titles else next(iter(titles))
    choice(
        "Channels",
        channel,
        titles,
        lambda new: state.set(alone=new, **NEW_SHAPE),
        key="explorer_alone",
        help="Two channels are drawn as flow and three as colour. Any one can be explored alone.",
    )
    return None if channel < 0 else channel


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
    channel = _channel(state, prediction)
    key = f"{file.sha256}/{channel}"
    if channel is not None:
        prediction = uploads.derived("explorer_predictions", key, partial(one_channel, prediction, channel))
    return Subject(key, prediction.task, prediction.input, prediction.truth, uploaded=prediction.uncertainty)
