"""Gaussian processes whose inputs may be uncertain."""

from utpa_sim.gp.forecasting import forecast, lagged
from utpa_sim.gp.joint import UncertainFunction
from utpa_sim.gp.kernel_algebra import Constant, Product, Sum
from utpa_sim.gp.kernel_base import Kernel
from utpa_sim.gp.kernels import Linear, Matern, Periodic, RationalQuadratic, SquaredExponential
from utpa_sim.gp.marginals import ExtrapolationWarning
from utpa_sim.gp.model import GaussianProcess, load, optimize
from utpa_sim.gp.paper import PaperProblem, paper_function, paper_problem
from utpa_sim.gp.propagation import METHODS, prediction, propagate, share_outside
from utpa_sim.gp.stationary import Stationary
from utpa_sim.gp.validation import Validation

__all__ = [
    "METHODS",
    "Constant",
    "ExtrapolationWarning",
    "GaussianProcess",
    "Kernel",
    "Linear",
    "Matern",
    "PaperProblem",
    "Periodic",
    "Product",
    "RationalQuadratic",
    "SquaredExponential",
    "Stationary",
    "Sum",
    "UncertainFunction",
    "Validation",
    "forecast",
    "lagged",
    "load",
    "optimize",
    "paper_function",
    "paper_problem",
    "prediction",
    "propagate",
    "share_outside",
]
