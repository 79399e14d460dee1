"""Whole problems as plain values: data, a kernel and uncertain inputs, with the methods compared on them.

The app's Gaussian process page and `utpa-sim gp` are both views of a `Study`.
"""

from utpa_sim.studies.backwards import Backwards
from utpa_sim.studies.compare import (
    Outcome,
    affordable_samples,
    error_against_time,
    nodes_to_judge,
    run_method,
    timed,
)
from utpa_sim.studies.forecast import Backtest, Fan, mackey_glass
from utpa_sim.studies.inputs import InputShape
from utpa_sim.studies.kernels import Term, format_kernel, parse_kernel
from utpa_sim.studies.observations import Observations
from utpa_sim.studies.study import Study
from utpa_sim.studies.threshold import Passing

__all__ = [
    "Backtest",
    "Backwards",
    "Fan",
    "InputShape",
    "Observations",
    "Outcome",
    "Passing",
    "Study",
    "Term",
    "affordable_samples",
    "error_against_time",
    "format_kernel",
    "mackey_glass",
    "nodes_to_judge",
    "parse_kernel",
    "run_method",
    "timed",
]
