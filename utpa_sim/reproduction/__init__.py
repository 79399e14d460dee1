"""The GP paper's Table 2 and Figure 1, measured here and set beside the published figures."""

from utpa_sim.reproduction.record import caption, claims, read, table

__all__ = ["caption", "claims", "read", "table"]
