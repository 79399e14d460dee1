"""Joint aleatoric and epistemic uncertainty of image-sized outputs as one low-rank plus diagonal Gaussian."""

from lrd.adapters import predict_dropout, predict_ensemble
from lrd.combining import Uncertainty, combine
from lrd.data.pictures import example_from, read_picture
from lrd.data.preparing import prepare_digit
from lrd.errors import LrdError, SingularCovarianceError
from lrd.gallery import shipped_examples
from lrd.gaussian import kl as _kl  # noqa: F401  (registers the divergences with torch)
from lrd.gaussian.distribution import LowRankGaussian
from lrd.gaussian.spectrum import Directions
from lrd.model import Model
from lrd.nn.head import LowRankHead
from lrd.nn.loss import LossWeights, scheduled_loss
from lrd.nn.stochastic import VariationalConv2d
from lrd.predictions import Prediction, load_prediction
from lrd.storage import load, shipped_models
from lrd.tasks import Task

__all__ = [
    "Directions",
    "LossWeights",
    "LowRankGaussian",
    "LowRankHead",
    "LrdError",
    "Model",
    "Prediction",
    "SingularCovarianceError",
    "Task",
    "Uncertainty",
    "VariationalConv2d",
    "combine",
    "example_from",
    "load",
    "load_prediction",
    "predict_dropout",
    "predict_ensemble",
    "prepare_digit",
    "read_picture",
    "scheduled_loss",
    "shipped_examples",
    "shipped_models",
]
