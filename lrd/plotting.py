"""One call that draws a prediction in a notebook."""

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
    **options: Any,
) -> "Figure":
    """The input, truth, mean, spread and leading directions. `options` go to a model's `predict`."""
    from lrd.figure import overview  # Matplotlib is slow to import

    return overview(
        source if isinstance(source, Prediction) else Prediction.of(source, x, truth, **options), part
    )
