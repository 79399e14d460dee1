"""Run each tutorial's code, and keep the pictures that it saves in docs/images.

python tools/draw_tutorials.py
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import jupytext

DOCS = Path(__file__).parents[1] / "docs"

if __name__ == "__main__":
    for page in DOCS.glob("*/tutorial*.md"):
        blocks = [cell.source for cell in jupytext.read(page).cells if cell.cell_type == "code"]
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([sys.executable, "-c", "\n".join(blocks)], cwd=folder, check=True)
            for picture in Path(folder).glob("*.png"):
                shutil.copy(picture, DOCS / "images")
