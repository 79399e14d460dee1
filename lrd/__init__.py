"""Joint aleatoric and epistemic uncertainty of image-sized outputs as one low-rank plus diagonal Gaussian."""

from lrd.architecture import Architecture
from lrd.data.masks import read_mask
from lrd.data.notices import DataWarning
from lrd.data.pictures import read_picture
from lrd.data.preparing import prepare_digit
from lrd.distributions import kl as _kl  # noqa: F401  (registers the divergences with torch)
from lrd.distributions.gaussian import LowRankGaussian
from lrd.distributions.labels import LabelUncertainty
from lrd.distributions.mixture import LowRankMixture
from lrd.distributions.spectrum import Directions
from lrd.distributions.student_t import LowRankStudentT
from lrd.errors import LrdError, SingularCovarianceError
from lrd.families.linearising import fit_laplace, fit_swag
from lrd.families.mixture.network import MixtureArchitecture
from lrd.families.residual.training import fit
from lrd.families.unet import UNetArchitecture
from lrd.families.wrapped import from_dropout, from_ensemble, predict_dropout, predict_ensemble
from lrd.model import Model, load
from lrd.network import Network
from lrd.nn.head import LowRankHead
from lrd.nn.loss import LossWeights, scheduled_loss
from lrd.nn.pretrained import TrunkMissing
from lrd.nn.trunk import Trunk, VariationalConv2d
from lrd.plotting import plot
from lrd.posterior.methods import Posterior
from lrd.scoring.novelty import NoVerdict
from lrd.scoring.scores import Scores, score
from lrd.storage.predictions import Prediction, load_prediction
from lrd.storage.shipped import shipped_examples, shipped_models
from lrd.tasks import Task
from lrd.tasks.opening import example_from
from lrd.training.recipes import Recipe
from lrd.training.runs import train
from lrd.uncertainty import Uncertainty, combine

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
    "LowRankStudentT",
    "LrdError",
    "MixtureArchitecture",
    "Model",
    "Network",
    "NoVerdict",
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
    "from_dropout",
    "from_ensemble",
    "load",
    "load_prediction",
    "plot",
    "predict_dropout",
    "predict_ensemble",
    "prepare_digit",
    "read_mask",
    "read_picture",
    "scheduled_loss",
    "score",
    "shipped_examples",
    "shipped_models",
    "train",
]
