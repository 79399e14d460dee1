"""Visitors' threads taking turns. Events order the steps, so that no test depends on the clock."""

import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from uncertainty_lab.runtime import scheduler
from uncertainty_lab.runtime.compute import Cost, Load, compute

PATIENCE_S = 60


@pytest.fixture
def visitors(monkeypatch):
    """Threads whose turns never run out."""
    monkeypatch.setattr(scheduler._turns, "seconds", 2 * PATIENCE_S)
    with ThreadPoolExecutor(4) as pool:
        yield pool


def in_turn(work, **options):
    with scheduler.turn(**options):
        return work()


def test_turns_go_in_the_order_of_arrival_with_an_urgent_one_first(visitors):
    order = []
    with scheduler.turn():
        for count, name in enumerate(["first", "second", "drag"], 1):
            visitors.submit(in_turn, lambda name=name: order.append(name), is_urgent=name == "drag")
            while len(scheduler._turns._waiting) < count:
                time.sleep(0.001)
        assert order == []
    visitors.shutdown()
    assert order == ["drag", "first", "second"]


def test_a_renewed_turn_comes_after_those_that_were_waiting(visitors):
    order = []
    with scheduler.turn():
        visitors.submit(in_turn, lambda: order.append("waiting"))
        while not scheduler._turns._waiting:
            time.sleep(0.001)
        scheduler.renew_turn()
        order.append("renewed")
    assert order == ["waiting", "renewed"]


def test_a_page_that_outlasts_its_turn_holds_up_nobody(visitors, monkeypatch):
    monkeypatch.setattr(scheduler._turns, "seconds", 0.01)
    with scheduler.turn():
        assert visitors.submit(in_turn, lambda: "drawn").result(PATIENCE_S) == "drawn"


def test_a_page_that_fails_ends_its_turn(visitors):
    with pytest.raises(ZeroDivisionError):
        in_turn(lambda: 1 / 0)
    assert visitors.submit(in_turn, lambda: "drawn").result(PATIENCE_S) == "drawn"


def test_pages_are_drawn_while_a_prediction_runs_and_another_visitor_waits_for_it(visitors):
    running, asking, finish = threading.Event(), threading.Event(), threading.Event()

    def predict():
        running.set()
        return finish.wait(PATIENCE_S)

    def ask():
        asking.set()
        return compute((predict,), predict, Cost(Load.SMALL_PICTURE))

    first = visitors.submit(in_turn, ask)
    assert running.wait(PATIENCE_S)
    asking.clear()
    second = visitors.submit(in_turn, ask)
    assert asking.wait(PATIENCE_S)
    visitors.submit(in_turn, finish.set)
    assert first.result() and second.result()


@pytest.mark.parametrize("busy", [Load.LARGE_PICTURE, Load.FILE])
def test_a_small_picture_does_not_wait_behind_large_work_even_if_that_began_as_small(visitors, busy):
    running, finish = threading.Event(), threading.Event()

    def large():
        return compute(None, lambda: running.set() or finish.wait(PATIENCE_S), Cost(busy))

    first = visitors.submit(compute, None, large, Cost(Load.SMALL_PICTURE))
    assert running.wait(PATIENCE_S)
    visitors.submit(compute, None, finish.set, Cost(Load.SMALL_PICTURE))
    assert first.result()


def test_a_computation_can_wait_for_one_that_is_behind_it_in_its_queue(visitors):
    def small(key, function):
        return compute((visitors, key), function, Cost(Load.SMALL_PICTURE))

    def outer():
        claimed = threading.Event()
        visitors.submit(
            compute, (visitors, "inner"), lambda: claimed.set() or small("leaf", lambda: "theirs")
        )
        assert claimed.wait(PATIENCE_S)
        return small("inner", lambda: "mine")

    assert visitors.submit(small, "outer", outer).result(PATIENCE_S) == "theirs"


@pytest.mark.parametrize("key", [None, ("the same picture",)])
def test_a_visitor_who_acts_again_stops_waiting_and_leaves_the_queue_sound(visitors, monkeypatch, key):
    running, finish, cost = threading.Event(), threading.Event(), Cost(Load.SMALL_PICTURE)
    first = visitors.submit(compute, key, lambda: running.set() or finish.wait(PATIENCE_S), cost)
    assert running.wait(PATIENCE_S)
    with monkeypatch.context() as patch:
        patch.setattr(scheduler, "stop_if_overtaken", lambda: 1 / 0)
        assert isinstance(visitors.submit(compute, key, list, cost).exception(PATIENCE_S), ZeroDivisionError)
    later = visitors.submit(compute, None, lambda: "drawn", cost)
    finish.set()
    assert first.result() and later.result(PATIENCE_S) == "drawn"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a priority for each thread")
@pytest.mark.parametrize(("is_a_page", "rise"), [(True, 5), (False, 0)])
def test_only_a_pages_own_thread_loses_priority_and_only_once(visitors, monkeypatch, is_a_page, rise):
    monkeypatch.setattr(scheduler, "get_script_run_ctx", lambda **_: is_a_page)
    before = os.nice(0)

    def lower_twice():
        scheduler.lower_priority()
        scheduler.lower_priority()
        return os.nice(0)

    assert visitors.submit(lower_twice).result() == min(before + rise, 19)
    assert os.nice(0) == before
