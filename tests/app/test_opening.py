"""What a visitor sees while the app starts."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from uncertainty_lab.images import opening


@pytest.mark.slow
def test_the_stored_pictures_are_the_shipped_models():
    tool = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "make_opening.py"))
    pictures = dict(tool["pictures"]())
    assert pictures.keys() == {path.name for path in opening.FOLDER.iterdir()}
    for name, picture in pictures.items():
        both = (np.float32(each.reduce(16)) for each in (picture, Image.open(opening.FOLDER / name)))
        assert np.abs(np.subtract(*both)).mean() < 0.8, "run python tools/make_opening.py"


def test_they_are_shown_with_no_slow_import():
    program = """
import sys
from uncertainty_lab import main
from uncertainty_lab.images import opening
opening.show()
print(sorted({"torch", "pandas", "scipy", "numba", "matplotlib"} & sys.modules.keys()))
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[]\n"
