"""The paper's problem in this checkout and in another one, whose processes take turns.

git worktree add ../other COMMIT
OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/utpa_checkouts.py ../other
"""

import argparse
import contextlib
import subprocess
import sys
from pathlib import Path

import numpy as np

SIZES = (16, 32, 64, 128, 256, 512, 1024)
ROUNDS = 100

# `python -c` imports from its working directory first. It answers each r with the time of a short burst.
TIMER = f"""
import sys
sys.path.append({str(Path(__file__).resolve().parent)!r})
import utpa_sim as ut
from utpa_problems import race

model = ut.gp.paper_problem().model
ut.warm_up()
for r in map(int, sys.stdin):
    call = lambda: ut.gp.propagate(model, ut.normal(0, 2), method="utpa", r=r).positions
    print(race({{r: call}}, rounds=1, burst=0.01)[r], flush=True)
"""


def timer_in(checkout: Path) -> subprocess.Popen[str]:
    pipe = subprocess.PIPE
    return subprocess.Popen([sys.executable, "-c", TIMER], cwd=checkout, stdin=pipe, stdout=pipe, text=True)


def seconds(timer: subprocess.Popen[str], r: int) -> float:
    assert timer.stdin and timer.stdout
    print(r, file=timer.stdin, flush=True)
    return float(timer.stdout.readline())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    other = parser.parse_args().other
    if not (other / "utpa_sim").is_dir():
        parser.error(f"{other} holds no utpa_sim")
    print("| r | this (ms) | other (ms) | this / other |\n" + "| --- " * 4 + "|")
    with contextlib.ExitStack() as stack:
        timers = [stack.enter_context(timer_in(path)) for path in (Path(__file__).parent.parent, other)]
        for r in SIZES:
            rounds = np.array([[seconds(timer, r) for timer in timers] for _ in range(ROUNDS)])
            ours, theirs = 1e3 * np.median(rounds, axis=0)
            ratio = np.median(rounds[:, 0] / rounds[:, 1])  # neighbouring bursts share the machine's load
            print(f"| {r} | {ours:.3g} | {theirs:.3g} | {ratio:.2f} |")


if __name__ == "__main__":
    main()
