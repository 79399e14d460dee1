import math
import os
import runpy
import subprocess
import sys
import threading

import numba
import pytest

from utpa_sim import compiling

KERNEL = """
from utpa_sim.compiling import compiled

@compiled
def double(x):
    return 2 * x
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Gives a fresh copy of a compiled function whose cache lies under tmp_path."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "kernel.py").write_text(KERNEL)
    return lambda: runpy.run_path(str(tmp_path / "kernel.py"), run_name="os")["double"]


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_truncated_cache_is_written_afresh(load, tmp_path, pattern, kept):
    assert load()(2.0) == 4
    (file,) = tmp_path.rglob(pattern)
    size = file.stat().st_size
    os.truncate(file, int(kept * size))
    assert load()(2.0) == 4
    assert file.stat().st_size > 0.9 * size


def test_a_cache_that_cannot_be_written_is_done_without(load, tmp_path):
    load()(2.0)
    (index,) = tmp_path.rglob("*.nbi")
    index.unlink()
    index.mkdir()  # not even root can write a file there
    assert load()(2.0) == 4


def test_a_step_changes_to_its_loop_once_it_has_cost_enough(monkeypatch):
    step = compiling.accelerated(lambda: "loop")(lambda: "definition")
    monkeypatch.setattr(compiling, "COMPILE_AFTER_SECONDS", math.inf)
    assert step() == "definition"
    monkeypatch.setattr(compiling, "COMPILE_AFTER_SECONDS", -1.0)
    assert step() == "loop"


def test_no_thread_waits_while_another_compiles(monkeypatch):
    monkeypatch.setattr(compiling, "COMPILE_AFTER_SECONDS", -1.0)
    started, may_finish = threading.Event(), threading.Event()
    slow = compiling.accelerated(lambda: (started.set(), may_finish.wait(30)))(lambda: None)
    thread = threading.Thread(target=slow)
    thread.start()
    started.wait(30)
    answer = compiling.accelerated(lambda: "loop")(lambda: "definition")()
    may_finish.set()
    thread.join()
    assert answer == "definition"


@pytest.mark.slow
def test_a_short_program_never_imports_numba():
    code = (
        "import sys, numpy as np, utpa_sim as ut; x, y, z = ut.normal(size=3);"
        "[(d := ut.evaluate(v, 256)).positions + d.error for v in (x * y, np.exp(x), x * y + y * z + z * x)];"
        "print('numba' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
