"""Read tables as people save them, say what was read, and take corrections."""

from utpa_sim.tables.cells import TableError
from utpa_sim.tables.reading import read_table
from utpa_sim.tables.table import Selection, Table

__all__ = ["Selection", "Table", "TableError", "read_table"]
