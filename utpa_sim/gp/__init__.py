"""Gaussian processes whose inputs may be uncertain."""

from utpa_sim.gp.fitting.validation import Validation
from utpa_sim.gp.kernels.base import Constant, Kernel, Product, Sum
from utpa_sim.gp.kernels.families import Linear, Matern, Periodic, RationalQuadratic, SquaredExponential
from utpa_sim.gp.model import GaussianProcess, load
from utpa_sim.gp.paper import PaperProblem, paper_problem
from utpa_sim.gp.predictions import UncertainFunction
from utpa_sim.gp.propagation.forecasting import forecast, lagged
from utpa_sim.gp.propagation.inversion import Inversion, invert
from utpa_sim.gp.propagation.marginals import ExtrapolationWarning
from utpa_sim.gp.propagation.methods import prediction, propagate, share_outside
from utpa_sim.gp.propagation.variance import NextObservation, VarianceSplit, next_observation, split_variance

__all__ = [
    "Constant",
    "ExtrapolationWarning",
    "GaussianProcess",
    "Inversion",
    "Kernel",
    "Linear",
    "Matern",
    "NextObservation",
    "PaperProblem",
    "Periodic",
    "Product",
    "RationalQuadratic",
    "SquaredExponential",
    "Sum",
    "UncertainFunction",
    "Validation",
    "VarianceSplit",
    "forecast",
    "invert",
    "lagged",
    "load",
    "next_observation",
    "paper_problem",
    "prediction",
    "propagate",
    "share_outside",
    "split_variance",
]
