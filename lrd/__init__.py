"""Joint aleatoric and epistemic uncertainty of image-sized outputs as one low-rank plus diagonal Gaussian."""

from lrd.architecture import Architecture, UNetArchitecture
from lrd.data.notices import DataWarning
from lrd.data.pictures import read_picture
from lrd.data.preparing import prepare_digit
from lrd.distributions import kl as _kl  # noqa: F401  (registers the divergences with torch)
from lrd.distributions.gaussian import LowRankGaussian
from lrd.distributions.mixture import LowRankMixture
from lrd.distributions.spectrum import Directions
from lrd.errors import LrdError, SingularCovarianceError
from lrd.mixtures import MixtureArchitecture
from lrd.model import Model
from lrd.network import Network
from lrd.nn.head import LowRankHead
from lrd.nn.loss import LossWeights, scheduled_loss
from lrd.nn.pretrained import TrunkMissing
from lrd.nn.trunk import Trunk
from lrd.photos import PhotoModel, PhotoUncertainty
from lrd.plotting import plot
from lrd.posterior import Posterior
from lrd.posterior.adapters import predict_dropout, predict_ensemble
from lrd.posterior.combining import combine
from lrd.posterior.labels import LabelUncertainty
from lrd.posterior.stochastic import VariationalConv2d
from lrd.posterior.uncertainty import Uncertainty
from lrd.scoring.scores import Scores, score
from lrd.storage.gallery import shipped_examples
from lrd.storage.models import load
from lrd.storage.predictions import Prediction, load_prediction
from lrd.storage.shipped import shipped_models
from lrd.tasks import Task
from lrd.tasks.opening import example_from
from lrd.training.fitting import fit
from lrd.training.from_paths import train
from lrd.training.posteriors import fit_laplace, fit_swag
from lrd.training.recipes import Recipe

__version__ = "0.2.0"

__all__ = [
    "Architecture",
    "DataWarning",
    "Directions",
    "LabelUncertainty",
    "LossWeights",
    "LowRankGaussian",
    "LowRankHead",
    "LowRankMixture",
    "LrdError",
    "MixtureArchitecture",
    "Model",
    "Network",
    "PhotoModel",
    "PhotoUncertainty",
    "Posterior",
    "Prediction",
    "Recipe",
    "Scores",
    "SingularCovarianceError",
    "Task",
    "Trunk",
    "TrunkMissing",
    "UNetArchitecture",
    "Uncertainty",
    "VariationalConv2d",
    "combine",
    "example_from",
    "fit",
    "fit_laplace",
    "fit_swag",
    "load",
    "load_prediction",
    "plot",
    "predict_dropout",
    "predict_ensemble",
    "prepare_digit",
    "read_picture",
    "scheduled_loss",
    "score",
    "shipped_examples",
    "shipped_models",
    "train",
]
