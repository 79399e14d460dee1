"""Write columns as CSV that a spreadsheet opens safely."""

import csv
import io
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike


def csv_text(columns: Mapping[str, ArrayLike]) -> str:
    """Numbers keep every digit. A name that a spreadsheet would run as a formula gets an apostrophe."""
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(f"'{name}" if name.lstrip().startswith(tuple("=+-@")) else name for name in columns)
    writer.writerows(zip(*(np.asarray(column, float).tolist() for column in columns.values()), strict=True))
    return output.getvalue()
