"""A fresh interpreter's time to its first result, against its time to import `scipy.stats`.

OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/utpa_start.py
"""

import subprocess
import sys
from functools import partial

from utpa_problems import race

FIRST_RESULT = "import utpa_sim as ut; a, b, c = ut.uniform(1, 2), ut.normal(5, 1), ut.normal(); "
PROGRAMS = {
    "import scipy.stats": "import scipy.stats",
    "import utpa_sim": "import utpa_sim",
    "two sources, r = 128": FIRST_RESULT + "ut.evaluate(a * b / (a + b), 128).interval(0.95)",
    "two sources, default r": FIRST_RESULT + "ut.evaluate(a * b / (a + b)).interval(0.95)",
    "three entangled, r = 128": FIRST_RESULT + "ut.evaluate(a * b + b * c + c * a, 128).interval(0.95)",
    "three entangled, default r": FIRST_RESULT + "ut.evaluate(a * b + b * c + c * a).interval(0.95)",
}

if __name__ == "__main__":
    runs = {
        name: partial(subprocess.run, [sys.executable, "-c", code], check=True)
        for name, code in PROGRAMS.items()
    }
    seconds = race(runs, rounds=5)
    print("| program | time (s) | against `scipy.stats` |\n| --- | --- | --- |")
    for name, each in seconds.items():
        print(f"| {name} | {each:.2f} | {each / seconds['import scipy.stats']:.2f}× |")
