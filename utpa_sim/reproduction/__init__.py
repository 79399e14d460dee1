"""The GP paper's Table 2 and Figure 1, measured here and set beside the published figures."""

from utpa_sim.reproduction.experiment import measure
from utpa_sim.reproduction.record import caption, claims, read, table, to_json

__all__ = ["caption", "claims", "measure", "read", "table", "to_json"]
