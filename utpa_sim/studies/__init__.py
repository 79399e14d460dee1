"""Whole problems as plain values: data, a kernel and uncertain inputs, with the methods compared on them.

The app's Gaussian process page and `utpa-sim gp` are both views of a `Study`.
"""

from utpa_sim.gp.observations import Observations
from utpa_sim.studies.kernels import format_kernel
from utpa_sim.studies.study import Study

__all__ = ["Observations", "Study", "format_kernel"]
