"""Ways to draw weights, and folding the draws into one joint Gaussian."""

from lrd.posterior.base import Draw, Posterior
from lrd.posterior.sampling import Dropout, Ensemble, PointEstimate, Variational

__all__ = ["Draw", "Dropout", "Ensemble", "PointEstimate", "Posterior", "Variational"]
