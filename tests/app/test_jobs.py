"""Heavy jobs in worker processes."""

import os
import time

import numpy as np
import pytest

from uncertainty_lab.shared import pool
from uncertainty_lab.shared.pool import Job, JobStopped
from utpa_sim.formula import FormulaError, Quantity
from utpa_sim.studies import Study, examples


def finished(function, *arguments, reports=False):
    job = Job(function, arguments, reports)
    assert job.wait(120)
    return job


def test_a_job_runs_in_another_process_which_is_used_again():
    first, second = (finished(os.getpid).outcome.result() for _ in range(2))
    assert first == second != os.getpid()


def test_a_fit_reports_its_progress_and_gives_what_it_would_here():
    study = examples.STUDIES["straight"]()
    job = finished(Study.optimized, study, reports=True)
    assert 0 < job.share <= 1
    there, here = job.outcome.result(), study.optimized()
    assert there.data == study.data
    np.testing.assert_allclose(there.band(0, [0.3]), here.band(0, [0.3]), rtol=1e-4)


def test_a_refusal_arrives_whole():
    with pytest.raises(FormulaError) as here:
        Quantity("normal(1,, 2)").uncertain()
    there = finished(Quantity, "normal(1,, 2)").outcome.exception()
    assert (type(there), str(there), there.pointer) == (FormulaError, str(here.value), here.value.pointer)


def test_a_long_job_holds_up_no_other_and_can_be_cancelled():
    long = Job(time.sleep, (600,))
    assert finished(abs, -3).outcome.result() == 3
    assert not long.wait(0)
    long.cancel()
    assert long.wait(60)
    with pytest.raises(JobStopped, match="cancelled"):
        long.outcome.result()


def test_a_job_is_stopped_at_the_time_limit(monkeypatch):
    monkeypatch.setattr(pool, "MOST_SECONDS", 0.2)
    with pytest.raises(JobStopped, match=r"limit of 0\.2 s"):
        finished(time.sleep, 600).outcome.result()


def test_a_job_that_nobody_waits_for_is_stopped(monkeypatch):
    monkeypatch.setattr(pool, "_ABANDONED_AFTER_S", 0)
    job = Job(time.sleep, (600,))
    assert isinstance(job.outcome.exception(60), JobStopped)
    assert job.wait(60) and job.was_abandoned()


def test_a_worker_that_dies_is_reported_and_replaced():
    with pytest.raises(JobStopped, match="process ended"):
        finished(os._exit, 1).outcome.result()
    assert finished(abs, -3).outcome.result() == 3
