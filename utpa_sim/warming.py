"""Compiles the Numba loops ahead of time, for long-running programs."""

from utpa_sim import gp
from utpa_sim.analysis.evaluation import evaluate, wasserstein
from utpa_sim.arithmetic.sources import lognormal, normal
from utpa_sim.compiling import eagerly
from utpa_sim.gp.propagation.methods import METHODS


def warm_up() -> None:
    """Compile the engine's loops, or load them from the disk cache, to make later calls faster.

    Results are the same without it. Other threads go on computing meanwhile.
    """
    with eagerly():
        x, y, z = normal(), lognormal(0, 2), normal()
        wasserstein(evaluate(x + y, 32), evaluate(x + z + normal(), 32))
        evaluate(x * y + y * z + z * x > 0, 32)
        problem = gp.paper_problem()
        for method in METHODS:
            gp.propagate(problem.model, problem.input(), method, r=32, n=256).modes()
        gp.propagate(problem.model, normal([0.0, 1.0], 0.5), r=32)
