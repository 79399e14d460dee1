"""Visitors' threads taking turns. Events order the steps, so that no test depends on the clock."""

import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from uncertainty_lab.shared import caching, turns

PATIENCE_S = 60


@pytest.fixture
def visitors(monkeypatch):
    """Threads whose turns never run out."""
    monkeypatch.setattr(turns, "_turns", turns._Turns())
    monkeypatch.setattr(turns, "LONGEST_TURN_S", 2 * PATIENCE_S)
    with ThreadPoolExecutor(4) as pool:
        yield pool


def in_turn(work, **options):
    with turns.taken(**options):
        return work()


def test_turns_go_in_the_order_of_arrival_with_an_urgent_one_first(visitors):
    order = []
    with turns.taken():
        for count, name in enumerate(["first", "second", "drag"], 1):
            visitors.submit(in_turn, lambda name=name: order.append(name), is_urgent=name == "drag")
            while len(turns._turns._waiting) < count:
                time.sleep(0.001)
        assert order == []
    visitors.shutdown()
    assert order == ["drag", "first", "second"]


def test_a_page_that_outlasts_its_turn_holds_up_nobody(visitors, monkeypatch):
    monkeypatch.setattr(turns, "LONGEST_TURN_S", 0.01)
    with turns.taken():
        assert visitors.submit(in_turn, lambda: "drawn").result(PATIENCE_S) == "drawn"


def test_a_page_that_fails_ends_its_turn(visitors):
    with pytest.raises(ZeroDivisionError):
        in_turn(lambda: 1 / 0)
    assert visitors.submit(in_turn, lambda: "drawn").result(PATIENCE_S) == "drawn"


def test_pages_are_drawn_while_a_prediction_runs_and_another_visitor_waits_for_it(visitors):
    running, asking, finish = threading.Event(), threading.Event(), threading.Event()

    def predict():
        with turns.HEAVY_WORK:
            running.set()
            return finish.wait(PATIENCE_S)

    def ask():
        asking.set()
        return caching.remembered(predict, predict, lambda _: 0)

    first = visitors.submit(in_turn, ask)
    assert running.wait(PATIENCE_S)
    asking.clear()
    second = visitors.submit(in_turn, ask)
    assert asking.wait(PATIENCE_S)
    visitors.submit(in_turn, finish.set)
    assert first.result() and second.result()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a priority for each thread")
@pytest.mark.parametrize(("is_a_page", "rise"), [(True, 5), (False, 0)])
def test_only_a_pages_own_thread_loses_priority_and_only_once(visitors, monkeypatch, is_a_page, rise):
    monkeypatch.setattr(turns, "get_script_run_ctx", lambda **_: is_a_page)
    before = os.nice(0)

    def give_way_twice():
        turns.give_way()
        turns.give_way()
        return os.nice(0)

    assert visitors.submit(give_way_twice).result() == min(before + rise, 19)
    assert os.nice(0) == before
