"""The paper's experiment: one uncertain input through a Gaussian process, by each method."""

import utpa_sim as ut
from utpa_sim import gp

problem = gp.paper_problem()
x = ut.normal(0, 2)
truth = gp.propagate(problem.model, x, "quadrature")
print("true distribution:", truth)
print("its modes:", truth.modes().round(2))

for result in (
    gp.propagate(problem.model, x, "utpa", r=32),
    gp.propagate(problem.model, x, "utpa", r=128),
    gp.propagate(problem.model, x, "monte_carlo", n=128_000),
    gp.propagate(problem.model, x, "moment_matching"),
):
    print(f"W1 = {ut.wasserstein(result, truth):.5f}  {result.method}")
