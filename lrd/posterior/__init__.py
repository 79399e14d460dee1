"""Ways to draw weights, and folding the draws into one joint Gaussian."""

from lrd.posterior.base import Draw, Posterior
from lrd.posterior.sampling import Dropout, Ensemble, PointEstimate, Variational

# isort: split
# The methods are listed in the order of their definition, with the paper's first.
from lrd.posterior.laplace import Laplace
from lrd.posterior.swag import Swag

__all__ = ["Draw", "Dropout", "Ensemble", "Laplace", "PointEstimate", "Posterior", "Swag", "Variational"]
