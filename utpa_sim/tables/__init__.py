"""Read tables as people save them, say what was read, and take corrections."""

from utpa_sim.tables.cells import TableError
from utpa_sim.tables.dates import decimal_year, moments_of
from utpa_sim.tables.reading import raw_lines, read_table
from utpa_sim.tables.table import Selection, Table, error_bar_columns
from utpa_sim.tables.text import csv_text

__all__ = [
    "Selection",
    "Table",
    "TableError",
    "csv_text",
    "decimal_year",
    "error_bar_columns",
    "moments_of",
    "raw_lines",
    "read_table",
]
