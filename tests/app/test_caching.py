"""The store that visitors share."""

import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import plotly.graph_objects as go
import pytest
import torch

from uncertainty_lab.shared import caching


class Result:
    pass


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """An empty store, whose computations take as long as they add to `clock.seconds`."""
    clock = SimpleNamespace(seconds=0)
    monkeypatch.setattr(caching, "thread_time", lambda: clock.seconds)
    caching.clear()
    yield clock
    caching.clear()


def test_the_oldest_results_are_let_go_once_their_bytes_pass_the_budget():
    large = caching.shared(lambda result, number: int(0.48 * caching.BUDGET_BYTES))(lambda number: Result())
    alive = [weakref.ref(large(number)) for number in range(4)]
    assert [reference() is not None for reference in alive] == [False, False, True, True]
    assert large(3) is alive[3]()
    assert isinstance(caching.shared(lambda result: 10**12)(Result)(), Result)
    assert large(2) is alive[2]()  # what can never fit pushes nothing out


def test_large_results_do_not_push_out_a_small_one():
    sized = caching.shared(lambda result, size: size)(lambda size: Result())
    small = sized(1000)
    for number in range(4):
        sized(caching.BUDGET_BYTES // 2 + number)
    assert sized(1000) is small
    caching.clear()
    assert sized(1000) is not small


def test_a_costly_result_outlasts_cheap_ones_of_its_size_but_not_for_ever(clock):
    @caching.shared(lambda *_: caching.BUDGET_BYTES // 4)
    def taking(seconds, number):
        clock.seconds += seconds
        return Result()

    costly = weakref.ref(taking(10, 0))
    for number in range(10):
        taking(1, number)
    assert costly() is not None
    for number in range(10, 40):
        taking(1, number)
    assert costly() is None


@pytest.mark.parametrize(("size", "stays"), [(1_000_000, True), (3_000_000, False)])
def test_only_a_small_result_is_credited_with_the_work_behind_it(clock, size, stays):
    def taking(seconds, name, size, source=lambda: None):
        def compute():
            source()
            clock.seconds += seconds
            return Result()

        return weakref.ref(caching.remembered(name, compute, lambda _: size))

    half = caching.BUDGET_BYTES // 2
    derived = taking(0, "derived", size, lambda: taking(100, "source", half))
    taking(100, "another", half)
    assert (derived() is not None) == stays


def test_results_are_measured_by_their_texts_and_arrays():
    assert caching.bytes_in({"a": ["xyz", (np.zeros(10), torch.zeros(5))], "b": None}) == 3 + 80 + 20
    short, long = (go.Figure(go.Image(source="data:image/png;base64," + "A" * n)) for n in (4, 1004))
    assert caching.bytes_in(long) - caching.bytes_in(short) == 1000


def test_visitors_who_ask_at_once_share_one_computation_and_functions_stay_apart():
    calls, everyone = [], threading.Barrier(4)
    first = caching.shared(lambda *_: 0)(lambda key: calls.append(key) or Result())
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: (everyone.wait(), first("a"))[1], range(4)))
    assert calls == ["a"] and len(set(results)) == 1
    assert caching.shared(lambda *_: 0)(str.upper)("a") == "A"


def test_a_failure_is_not_kept():
    outcomes = iter([0, 4])
    fragile = caching.shared(lambda *_: 0)(lambda: 1 / next(outcomes))
    with pytest.raises(ZeroDivisionError):
        fragile()
    assert fragile() == 0.25
