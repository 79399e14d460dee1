"""Heavy jobs in worker processes."""

import os
import subprocess
import sys
import time
from functools import partial

import numpy as np
import psutil
import pytest
from streamlit.testing.v1 import AppTest

from uncertainty_lab.gp import examples
from uncertainty_lab.runtime import workers
from uncertainty_lab.runtime.workers import Job, JobStopped
from utpa_sim.formula import FormulaError, Quantity
from utpa_sim.studies import Study


def finished(function, *arguments):
    job = Job(partial(function, *arguments), "visitor")
    assert job.wait("visitor", 120)
    return job


def test_a_job_runs_in_another_process_which_is_used_again():
    first, second = (finished(os.getpid).future.result() for _ in range(2))
    assert first == second != os.getpid()


@pytest.mark.slow
def test_a_fit_reports_its_progress_and_gives_what_it_would_here():
    study = examples.STUDIES["straight"]()
    job = finished(partial(Study.optimized, study, progress=workers.report_progress))
    assert 0 < job.progress <= 1
    there, here = job.future.result(), study.optimized()
    assert there.data == study.data
    np.testing.assert_allclose(there.band(0, [0.3]), here.band(0, [0.3]), rtol=1e-4)


def test_a_refusal_arrives_whole():
    with pytest.raises(FormulaError) as here:
        Quantity("normal(1,, 2)").uncertain()
    there = finished(Quantity, "normal(1,, 2)").future.exception()
    assert (type(there), str(there), there.pointer) == (FormulaError, str(here.value), here.value.pointer)


def test_a_long_job_holds_up_no_other_and_is_killed_when_its_last_visitor_leaves(monkeypatch):
    monkeypatch.setattr(workers, "_ABANDONED_AFTER_S", 600)
    worker = psutil.Process(finished(os.getpid).future.result())
    long = Job(partial(time.sleep, 600), "first")
    while not long.seconds:
        assert not long.wait("second", 0.05)
    long.leave("first")
    assert finished(abs, -3).future.result() == 3
    assert not long.wait("second", 0.2)
    long.leave("second")
    assert isinstance(long.future.exception(60), JobStopped)
    assert not worker.is_running()


def test_a_job_is_stopped_at_the_time_limit(monkeypatch):
    monkeypatch.setattr(workers, "MAX_SECONDS", 0.2)
    with pytest.raises(JobStopped, match=r"limit of 0\.2 s"):
        finished(time.sleep, 600).future.result()


def test_a_job_that_nobody_waits_for_is_stopped(monkeypatch):
    monkeypatch.setattr(workers, "_ABANDONED_AFTER_S", 0)
    job = Job(partial(time.sleep, 600), "visitor")
    assert isinstance(job.future.exception(60), JobStopped)
    assert job.is_abandoned


def test_a_worker_that_dies_is_reported_and_replaced():
    with pytest.raises(JobStopped, match="process ended"):
        finished(os._exit, 1).future.result()
    assert finished(abs, -3).future.result() == 3


def test_a_worker_that_dies_while_idle_fails_no_job():
    psutil.Process(finished(os.getpid).future.result()).kill()
    executor, _ = workers._idle[-1]
    while not executor._flags.broken:
        time.sleep(0.01)
    assert finished(abs, -3).future.result() == 3


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no niceness")
def test_a_worker_has_a_lower_priority_and_one_thread():
    assert finished(os.nice, 0).future.result() == min(os.nice(0) + 10, 19)
    assert finished(os.getenv, "OMP_NUM_THREADS").future.result() == "1"


def test_a_busy_worker_does_not_run_the_servers_script_and_ends_when_the_server_is_killed(tmp_path):
    (script := tmp_path / "server.py").write_text(
        "import time\n"
        "from uncertainty_lab.runtime.workers import Job\n"
        "print('page', flush=True)\n"
        "Job(lambda: print('working', flush=True) or time.sleep(600), 'visitor').wait('visitor', 600)\n"
    )
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, text=True) as server:
        lines = [server.stdout.readline() for _ in range(2)]
        server.kill()
        rest, _ = server.communicate(timeout=60)  # The worker holds the pipe open while it lives.
    assert (lines, rest) == (["page\n", "working\n"], "")


def test_two_visitors_who_ask_for_one_long_job_get_one_result():
    def page():
        import secrets

        import streamlit as st

        from uncertainty_lab.runtime.compute import Cost, Load, compute

        st.text(compute(("token",), secrets.token_hex, Cost(Load.LONG, label="Working…")))

    first, second = (AppTest.from_function(page, default_timeout=120).run().text[0].value for _ in range(2))
    assert first == second


@pytest.mark.slow
def test_a_formula_and_a_fit_do_not_import_streamlit_in_the_worker(monkeypatch):
    monkeypatch.setattr("uncertainty_lab.gp.results._VALUES_IN_A_SHORT_FIT", 0)

    def page():
        from uncertainty_lab.calculator import results as calculator
        from uncertainty_lab.calculator.problem import Problem
        from uncertainty_lab.gp import examples
        from uncertainty_lab.gp import results as gp

        calculator.answer(Problem("+".join(["sin(x)"] * 20), (("x", "1 +- 0.1"),)), "result", 2048)
        gp.fitted(examples.STUDIES["straight"]())

    assert not AppTest.from_function(page, default_timeout=120).run().exception
    imported = finished(lambda: set(sys.modules)).future.result()
    assert "uncertainty_lab.calculator.problem" in imported and "streamlit" not in imported
