"""Run each tutorial's code, and keep the pictures that it saves in docs/images.

python tools/draw_tutorials.py
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"

if __name__ == "__main__":
    for page in DOCS.glob("*/tutorial*.md"):
        blocks = re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([sys.executable, "-c", "\n".join(blocks)], cwd=folder, check=True)
            for picture in Path(folder).glob("*.png"):
                shutil.copy(picture, DOCS / "images")
