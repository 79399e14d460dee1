"""Reads the posterior of our own model, or of a fitted scikit-learn one, without importing scikit-learn."""

from typing import Any

import numpy as np

from utpa_sim.errors import UncertaintyError
from utpa_sim.gp.kernel_algebra import Constant, Kernel, Pair
from utpa_sim.gp.kernels import SquaredExponential
from utpa_sim.gp.model import GaussianProcess
from utpa_sim.gp.posterior import Posterior
from utpa_sim.support import Floats


class Foreign(Kernel):
    """Any scikit-learn kernel. As in its own `predict`, a WhiteKernel counts towards the variance."""

    def __init__(self, kernel: Any) -> None:
        self.kernel = kernel

    def between(self, a: Floats, b: Floats) -> Floats:
        return np.ascontiguousarray(self.kernel(a, b), dtype=np.float64)

    def diagonal(self, a: Floats) -> Any:
        return self.kernel.diag(a)


def squared_exponential_part(kernel: Any) -> tuple[SquaredExponential, float] | None:
    """The kernel as one squared exponential plus white noise of some variance, if it is that."""
    if isinstance(kernel, Foreign):
        return squared_exponential_part(kernel.kernel)
    if isinstance(kernel, SquaredExponential):
        return kernel, 0.0
    family = type(kernel).__name__
    if family == "RBF":
        return SquaredExponential(1.0, np.squeeze(kernel.length_scale)), 0.0
    if family not in ("Sum", "Product"):
        return None
    sides: Any = (kernel.left, kernel.right) if isinstance(kernel, Pair) else (kernel.k1, kernel.k2)
    for main, other in (sides, sides[::-1]):
        found, pairing = squared_exponential_part(main), (family, type(other).__name__)
        if found and pairing == ("Sum", "WhiteKernel"):
            return found[0], found[1] + other.noise_level
        if found and pairing in (("Product", "ConstantKernel"), ("Product", "Constant")):
            factor = other.variance if isinstance(other, Constant) else other.constant_value
            return SquaredExponential(factor * found[0].variance, found[0].lengthscale), factor * found[1]
    return None


def posterior_of(model: Any) -> Posterior:
    if isinstance(model, GaussianProcess):
        return model._posterior
    if not any(base.__name__ == "GaussianProcessRegressor" for base in type(model).__mro__):
        raise UncertaintyError(
            f"expected a GaussianProcess or a GaussianProcessRegressor, not {type(model).__name__}"
        )
    if not hasattr(model, "L_"):
        raise UncertaintyError("the GaussianProcessRegressor is not fitted")
    if model.alpha_.size != len(model.alpha_):
        raise UncertaintyError("the GaussianProcessRegressor has several targets; fit one model for each")
    return Posterior(
        Foreign(model.kernel_),
        np.asarray(model.X_train_, dtype=np.float64),
        model.alpha_.ravel(),
        Posterior.whitener_from(np.array(model.L_, dtype=np.float64, order="F")),
        0.0,
        np.asarray(model._y_train_mean).item(),
        np.asarray(model._y_train_std).item(),
        float(np.mean(model.alpha)),
    )
