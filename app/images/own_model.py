"""Exploring a file of predictions from anyone's model."""

import math
from dataclasses import dataclass
from functools import lru_cache

import streamlit as st

import lrd
from lrd.rendering import one_channel
from lrd.storage.weight_samples import MAX_COLUMNS
from uncertainty_lab.images.catalogue import MAX_VALUE
from uncertainty_lab.images.scene import HEAVY_WORK, Subject, digest
from uncertainty_lab.images.state import NEW_TASK, edit
from uncertainty_lab.shared import theme

MAX_ENTRIES = 256 * 256 * 3
_TOGETHER = {2: "As flow", 3: "As colour"}

FORMAT_HELP = """
Save what T networks, or T dropout passes, predict for **one** input, as npz or safetensors. A file that
`lrd predict` wrote works too. Images can be up to 256×256×3, with channels first or last. For a file to
try, choose another task, then Take it away, then Distribution.

| array | shape | |
| --- | --- | --- |
| `means` | (T, C, H, W) or (T, H, W) | required |
| `variances` | like `means` | optional: each network's own variance |
| `factors` | like `means`, then R | optional: each network's low-rank factor |
| `truth` | like one of the means | optional: for scoring and revealing |

```python
means = np.stack([network(x) for network in ensemble])
np.savez("mine.npz", means=means, truth=y)
```
"""


@dataclass
class _Held:
    file_id: str
    key: str
    prediction: lrd.Prediction
    subject: Subject | None = None


def _read(content: bytes, name: str) -> lrd.Prediction:
    prediction = lrd.load_prediction(content, name, rank=None)
    shape = prediction.task.output_shape
    if math.prod(shape) > MAX_ENTRIES:
        size = "×".join(map(str, (*shape[1:], shape[0])))
        raise lrd.LrdError(f"{name}: its images are {size}, and this page shows up to 256×256×3 values")
    joint = prediction.uncertainty.with_rank(None).joint
    if min(joint.rank, joint.size) > MAX_COLUMNS:
        raise lrd.LrdError(f"{name}: its factor has {joint.rank:,} columns, and the limit is {MAX_COLUMNS:,}")
    known = [joint.mean, joint.stddev, *(t for t in (prediction.input, prediction.truth) if t is not None)]
    if any((values.abs() > MAX_VALUE).any() for values in known):
        raise lrd.LrdError(f"{name}: it holds values beyond ±{MAX_VALUE:g}; rescale them")
    return prediction


def _subject(key: str, prediction: lrd.Prediction) -> Subject:
    at_rank = lru_cache(2)(prediction.uncertainty.with_rank)
    return Subject(key, prediction.task, prediction.input, prediction.truth, at_rank=at_rank)


def upload() -> Subject | None:
    """The uploader, and the last prediction that could be read."""
    file = st.file_uploader(
        "Predictions",
        ("npz", "safetensors"),
        key="explorer_predictions",
        help=FORMAT_HELP,
    )
    held: _Held | None = st.session_state.get("explorer_own")
    if file is not None and (held is None or held.file_id != file.file_id):
        try:
            with st.spinner("Reading the predictions…"), HEAVY_WORK:
                held = _Held(file.file_id, digest(file.getvalue()), _read(file.getvalue(), file.name))
        except lrd.LrdError as error:
            st.error(theme.markdown_text(error))
        else:
            st.session_state["explorer_own"] = held
            edit(**NEW_TASK)
    if held is None:
        return None

    channel, count = None, held.prediction.task.output_channels
    if count > 1 and (not held.prediction.task.input_is_picture or count not in _TOGETHER):
        choice = st.selectbox(
            "Channels",
            ["together"] * (count in _TOGETHER) + list(range(count)),
            format_func=lambda c: _TOGETHER[count] if c == "together" else f"Channel {c} alone",
            help="Two channels are drawn as flow and three as colour. Any one can be explored alone.",
            on_change=lambda: edit(**NEW_TASK),
        )
        channel = choice if isinstance(choice, int) else None
    key = f"{held.key}/{channel}"
    if held.subject is None or held.subject.key != key:
        shown = held.prediction if channel is None else one_channel(held.prediction, channel)
        held.subject = _subject(key, shown)
    return held.subject
