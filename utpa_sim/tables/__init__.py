"""Read CSV and Excel tables as people save them, or say why a file is ambiguous."""

from utpa_sim.tables._cells import TableError
from utpa_sim.tables._columns import decimal_year
from utpa_sim.tables._table import Selection, Table, read_table
from utpa_sim.tables._write import csv_text

__all__ = ["Selection", "Table", "TableError", "csv_text", "decimal_year", "read_table"]
