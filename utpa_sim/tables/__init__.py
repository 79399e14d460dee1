"""Read CSV and Excel tables as people save them, or say why a file is ambiguous."""

from utpa_sim.tables.cells import TableError
from utpa_sim.tables.columns import decimal_year
from utpa_sim.tables.table import Selection, Table, read_table
from utpa_sim.tables.write import csv_text

__all__ = ["Selection", "Table", "TableError", "csv_text", "decimal_year", "read_table"]
