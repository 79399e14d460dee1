"""Moves the one-off costs out of the first real call."""

from utpa_sim import gp
from utpa_sim.analysis.evaluation import evaluate, wasserstein
from utpa_sim.arithmetic.sources import lognormal, normal


def warm_up() -> None:
    """Compile the Numba kernels, or load them from the disk cache. Safe to call from any thread."""
    problem = gp.paper_problem()
    for method in gp.METHODS:
        gp.propagate(problem.model, problem.input(), method, r=32, n=256).modes()
    x, y, z = normal(), lognormal(0, 2), normal()
    wasserstein(evaluate(x + y, 32), evaluate(x + y + z, 32))
    evaluate(x + z + normal(), 32)
    evaluate(x * y + y * z + z * x, 32)
