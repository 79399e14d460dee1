"""Cut OSTIA's monthly sea temperatures into the examples of `sea-temperature`, divided in time.

python tools/sea_samples.py sea-temperature.npz sea-months.npz
"""

import argparse
import calendar
from pathlib import Path

import numpy as np

WIDTH, DEGREES_PER_COLUMN = 72, 360 / 432
MONTHS_BEFORE = (13, 12, 2, 1)
FIRST_MONTH = 2006 * 12 + 3  # April 2006
# The months that are predicted, and the columns from one window to the next.
SPLITS = {"train": (range(13, 36), 6), "validation": (range(36, 45), 36), "test": (range(45, 54), 36)}
LEAST_SEA = 0.2
# A place, a month of the test split, and the window's western edge in degrees east.
SAMPLES = {
    "east-pacific": ("The Pacific off Ecuador", 49, 230),
    "central-pacific": ("The central Pacific", 46, 170),
    "indonesia": ("The seas of Indonesia", 51, 90),
    "indian": ("The Indian Ocean off Somalia", 50, 35),
    "atlantic": ("The Atlantic", 50, 315),
}


def example(kelvin: np.ndarray, month: int, column: int) -> tuple[np.ndarray, np.ndarray]:
    """The input and the truth of one window, with north up."""
    window = kelvin[:, ::-1].take(range(column, column + WIDTH), 2, mode="wrap")
    return window[[month - before for before in MONTHS_BEFORE]], window[[month]]


def write_examples(source: Path, path: Path) -> None:
    kelvin = np.load(source)["kelvin"]
    rows = [
        (*example(kelvin, month, column), split)
        for split, (months, stride) in SPLITS.items()
        for month in months
        for column in range(0, kelvin.shape[2], stride)
    ]
    inputs, targets, splits = zip(
        *(row for row in rows if np.isfinite(row[1]).mean() >= LEAST_SEA), strict=True
    )
    np.savez(path, inputs=inputs, targets=targets, split=splits, layout="NCHW")


def write_samples(source: Path, folder: Path) -> dict[str, str]:
    """The gallery's files. Returns their titles."""
    kelvin, titles = np.load(source)["kelvin"], {}
    folder.mkdir(parents=True)
    for name, (place, month, west) in SAMPLES.items():
        x, truth = example(kelvin, month, round(west / DEGREES_PER_COLUMN))
        np.savez_compressed(folder / f"{name}.npz", input=x, truth=truth)
        year, number = divmod(FIRST_MONTH + month, 12)
        titles[name] = f"{place}, {calendar.month_name[number + 1]} {year}"
    return titles


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="an npz file with `kelvin` (54, 18, 432), south first")
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    write_examples(args.source, args.out)
