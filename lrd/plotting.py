"""One call that draws a prediction in a notebook."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lrd.model import Model
from lrd.storage.predictions import Prediction
from lrd.uncertainty import Uncertainty

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot(
    source: Model | Uncertainty | Prediction,
    x: Any = None,
    truth: Any = None,
    part: str = "joint",
    *,
    layers: Sequence[int] | None = None,
    **options: Any,
) -> "Figure":
    """A Matplotlib figure of the mean, error, spread, samples and leading directions, or of labels.

    `source` is a model, which predicts `x` with `options` for its `predict`; or an `Uncertainty` or a
    `Prediction`. The input `x` and the `truth` are drawn if they are given. `part` is "joint", "aleatoric" or
    "epistemic". Each variable, lead time or slice has a row. `layers` are those to draw, counted from 0 over
    the output's leading axes, and by default a few are chosen.
    """
    from lrd.figure import overview  # Matplotlib is slow to import

    prediction = source if isinstance(source, Prediction) else Prediction.of(source, x, truth, **options)
    return overview(prediction, part, layers)
