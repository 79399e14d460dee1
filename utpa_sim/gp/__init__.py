"""Gaussian processes whose inputs may be uncertain."""

from utpa_sim.gp.forecasting import forecast, lagged
from utpa_sim.gp.kernel_algebra import Constant, Kernel, Product, Sum
from utpa_sim.gp.kernels import Linear, Matern, Periodic, RationalQuadratic, SquaredExponential
from utpa_sim.gp.model import GaussianProcess, optimize
from utpa_sim.gp.paper import PaperProblem, paper_function, paper_problem
from utpa_sim.gp.propagation import METHODS, propagate

__all__ = [
    "METHODS",
    "Constant",
    "GaussianProcess",
    "Kernel",
    "Linear",
    "Matern",
    "PaperProblem",
    "Periodic",
    "Product",
    "RationalQuadratic",
    "SquaredExponential",
    "Sum",
    "forecast",
    "lagged",
    "optimize",
    "paper_function",
    "paper_problem",
    "propagate",
]
