"""The cache that visitors share."""

import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import plotly.graph_objects as go
import pytest
import torch

from uncertainty_lab.runtime import cache
from uncertainty_lab.runtime.compute import Cost, compute


class Result:
    pass


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """An empty cache, whose computations take as long as they add to `clock.seconds`."""
    clock = SimpleNamespace(seconds=0)
    monkeypatch.setattr(cache, "thread_time", lambda: clock.seconds)
    cache.clear()
    yield clock
    cache.clear()


def sized(key, size):
    return compute((key,), Result, Cost(size=size))


def test_the_oldest_results_are_evicted_once_their_bytes_pass_the_budget():
    large = int(0.48 * cache.BUDGET_BYTES)
    alive = [weakref.ref(sized(number, large)) for number in range(4)]
    assert [reference() is not None for reference in alive] == [False, False, True, True]
    assert sized(3, large) is alive[3]()
    assert isinstance(sized("huge", 10**12), Result)
    assert sized(2, large) is alive[2]()  # what can never fit evicts nothing


def test_large_results_do_not_evict_a_small_one():
    small = sized("small", 1000)
    for number in range(4):
        sized(number, cache.BUDGET_BYTES // 2 + number)
    assert sized("small", 1000) is small
    cache.clear()
    assert sized("small", 1000) is not small


def test_a_costly_result_outlasts_cheap_ones_of_its_size_but_not_for_ever(clock):
    def taking(seconds, number):
        def work():
            clock.seconds += seconds
            return Result()

        return compute((seconds, number), work, Cost(size=cache.BUDGET_BYTES // 4))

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
        def work():
            source()
            clock.seconds += seconds
            return Result()

        return weakref.ref(compute((name,), work, Cost(size=size)))

    half = cache.BUDGET_BYTES // 2
    derived = taking(0, "derived", size, lambda: taking(100, "source", half))
    taking(100, "another", half)
    assert (derived() is not None) == stays


def test_results_are_measured_by_their_texts_and_arrays():
    assert cache.bytes_in({"a": ["xyz", (np.zeros(10), torch.zeros(5))], "b": None}) == 3 + 80 + 20
    short, long = (go.Figure(go.Image(source="data:image/png;base64," + "A" * n)) for n in (4, 1004))
    assert cache.bytes_in(long) - cache.bytes_in(short) == 1000


def test_visitors_who_ask_at_once_share_one_computation_and_keys_stay_apart():
    calls, everyone = [], threading.Barrier(4)

    def ask(_):
        everyone.wait()
        return compute(("first", "a"), lambda: calls.append("a") or Result())

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(ask, range(4)))
    assert calls == ["a"] and len(set(results)) == 1
    assert compute(("second", "a"), "a".upper) == "A"


def test_a_failure_is_not_cached():
    with pytest.raises(ZeroDivisionError):
        compute(("fragile",), lambda: 1 / 0)
    assert compute(("fragile",), lambda: 1 / 4) == 0.25


def test_without_a_key_nothing_is_cached():
    assert compute(None, Result) is not compute(None, Result)
