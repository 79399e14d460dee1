"""Whole problems as plain values: data, a kernel and uncertain inputs, with the methods compared on them.

The app's Gaussian process page and `utpa-sim gp` are both views of a `Study`.
"""

from utpa_sim.gp.observations import Observations
from utpa_sim.studies.compare import (
    MethodRun,
    affordable_samples,
    error_against_time,
    nodes_to_judge,
    run_method,
    timed,
)
from utpa_sim.studies.exceedance import Exceedance
from utpa_sim.studies.forecast import Backtest, Fan, mackey_glass
from utpa_sim.studies.inputs import InputShape
from utpa_sim.studies.kernels import Term, format_kernel, parse_kernel
from utpa_sim.studies.study import InversePrediction, Study

__all__ = [
    "Backtest",
    "InversePrediction",
    "Fan",
    "InputShape",
    "Observations",
    "MethodRun",
    "Exceedance",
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
