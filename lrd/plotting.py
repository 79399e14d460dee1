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
    """The input, truth, mean, error, spread, samples and leading directions; or labels with their chances.

    Each variable, lead time or slice has a row of its own. `layers` are those to draw, counted from 0 over
    the output's leading axes, and by default a few are chosen. `options` go to a model's `predict`.
    """
    from lrd.figure import overview  # Matplotlib is slow to import

    prediction = source if isinstance(source, Prediction) else Prediction.of(source, x, truth, **options)
    return overview(prediction, part, layers)
