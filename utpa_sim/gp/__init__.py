"""Gaussian processes whose inputs may be uncertain."""

from utpa_sim.gp.forecasting import forecast, lagged
from utpa_sim.gp.inversion import Inversion, invert
from utpa_sim.gp.joint import UncertainFunction
from utpa_sim.gp.kernel_algebra import Constant, Product, Sum
from utpa_sim.gp.kernel_base import Kernel
from utpa_sim.gp.kernels import Linear, Matern, Periodic, RationalQuadratic, SquaredExponential
from utpa_sim.gp.marginals import ExtrapolationWarning
from utpa_sim.gp.model import GaussianProcess, load, optimize
from utpa_sim.gp.paper import PaperProblem, paper_function, paper_problem
from utpa_sim.gp.propagation import METHODS, prediction, propagate, share_outside
from utpa_sim.gp.spread import NextObservation, VarianceSplit, next_observation, split_variance
from utpa_sim.gp.stationary import Stationary
from utpa_sim.gp.validation import Validation

__all__ = [
    "METHODS",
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
    "Stationary",
    "Sum",
    "UncertainFunction",
    "Validation",
    "VarianceSplit",
    "forecast",
    "invert",
    "lagged",
    "load",
    "next_observation",
    "optimize",
    "paper_function",
    "paper_problem",
    "prediction",
    "propagate",
    "share_outside",
    "split_variance",
]
