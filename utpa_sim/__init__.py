"""Deterministic, correlation-aware arithmetic on whole probability distributions."""

from utpa_sim import gp
from utpa_sim.analysis.evaluation import (
    correlation,
    covariance,
    evaluate,
    monte_carlo,
    sample,
    sobol,
    wasserstein,
)
from utpa_sim.analysis.sensitivity import Sensitivity, sensitivity
from utpa_sim.arithmetic import numpy_functions as _numpy_functions  # noqa: F401
from utpa_sim.arithmetic.black_box import apply
from utpa_sim.arithmetic.complex_values import Complex
from utpa_sim.arithmetic.differential import solve_ivp
from utpa_sim.arithmetic.gaussian import correlate
from utpa_sim.arithmetic.measurements import (
    asymmetric,
    from_cdf,
    from_certificate,
    from_quantiles,
    from_readings,
    from_rows,
)
from utpa_sim.arithmetic.roots import root
from utpa_sim.arithmetic.sources import (
    arcsine,
    constant,
    discrete,
    exponential,
    from_distribution,
    from_samples,
    from_scipy,
    from_ux,
    independent_copy,
    laplace,
    lognormal,
    mixture,
    multivariate_normal,
    normal,
    student_t,
    triangular,
    uniform,
)
from utpa_sim.arithmetic.uncertain import Uncertain, array
from utpa_sim.distributions.arrays import Distributions
from utpa_sim.distributions.distribution import Distribution
from utpa_sim.distributions.rounding import rounded
from utpa_sim.errors import (
    SharedConditionWarning,
    TailWarning,
    TooLargeError,
    UncertaintyError,
    UndefinedWarning,
    UnsupportedError,
)
from utpa_sim.metrology.budget import Budget, budget
from utpa_sim.metrology.fit import Fit, curve_fit
from utpa_sim.metrology.joint import Joint, Region, joint
from utpa_sim.metrology.report import Report
from utpa_sim.reliability import far_tails as _far_tails  # noqa: F401
from utpa_sim.reliability.design_points import DesignPoint, design_points
from utpa_sim.reliability.probabilities import Probability, estimate_probability, probability
from utpa_sim.warming import warm_up

Uncertain._evaluated = evaluate

__version__ = "0.2.0"

__all__ = [
    "Budget",
    "Complex",
    "DesignPoint",
    "Distribution",
    "Distributions",
    "Fit",
    "Joint",
    "Probability",
    "Region",
    "Report",
    "Sensitivity",
    "SharedConditionWarning",
    "TailWarning",
    "TooLargeError",
    "Uncertain",
    "UncertaintyError",
    "UndefinedWarning",
    "UnsupportedError",
    "apply",
    "arcsine",
    "array",
    "asymmetric",
    "budget",
    "constant",
    "correlate",
    "correlation",
    "covariance",
    "curve_fit",
    "design_points",
    "discrete",
    "estimate_probability",
    "evaluate",
    "exponential",
    "from_cdf",
    "from_certificate",
    "from_distribution",
    "from_quantiles",
    "from_readings",
    "from_rows",
    "from_samples",
    "from_scipy",
    "from_ux",
    "gp",
    "independent_copy",
    "joint",
    "laplace",
    "lognormal",
    "mixture",
    "monte_carlo",
    "multivariate_normal",
    "normal",
    "probability",
    "root",
    "rounded",
    "sample",
    "sensitivity",
    "sobol",
    "solve_ivp",
    "student_t",
    "triangular",
    "uniform",
    "warm_up",
    "wasserstein",
]
