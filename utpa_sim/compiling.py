"""Compiles the hottest steps with Numba, once that pays.

Each step is defined with NumPy, and has a loop in its folder's `loops.py` that does the same arithmetic in
the same order, so both give the same bits.
"""

import contextlib
import contextvars
import functools
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numpy as np

from utpa_sim.support import Floats

Function = TypeVar("Function", bound=Callable[..., Any])

# Loading or compiling a loop takes about this many seconds, so NumPy serves until it has taken as long.
COMPILE_AFTER_SECONDS = 1.0
# Once Numba is running and has found its disk cache filled, a further loop loads in this share of that.
_CACHED_SHARE = 0.02

_compiler = threading.RLock()
_eager = contextvars.ContextVar("eager", default=False)


class _Costs:
    """The time that the steps have taken in NumPy since a loop was last made ready."""

    seconds = 0.0
    is_cache_filled = False

    @classmethod
    def exceed_compiling(cls) -> bool:
        return cls.seconds > COMPILE_AFTER_SECONDS * (_CACHED_SHARE if cls.is_cache_filled else 1)


def accelerated(loop: Callable[..., Any]) -> Callable[[Function], Function]:
    """Replace a NumPy function by its compiled `loop`, once such functions have cost as much as that will.

    A short program therefore never waits for the compiler, and no thread waits for another's compilation.
    """

    def decorate(definition: Function) -> Function:
        is_ready = False

        @functools.wraps(definition)
        def call(*args: Any) -> Any:
            nonlocal is_ready
            if is_ready:
                return loop(*args)
            if (_eager.get() or _Costs.exceed_compiling()) and _compiler.acquire(blocking=_eager.get()):
                try:
                    result, is_ready = loop(*args), True
                finally:
                    _Costs.seconds = 0.0
                    _compiler.release()
                return result
            start = time.thread_time()
            result = definition(*args)
            _Costs.seconds += time.thread_time() - start
            return result

        cast(Any, call).loop = loop
        return cast(Function, call)

    return decorate


@contextlib.contextmanager
def eagerly() -> Iterator[None]:
    """Inside, every accelerated step that this thread calls is compiled at once."""
    token = _eager.set(True)
    try:
        yield
    finally:
        _eager.reset(token)


def compiled(function: Function) -> Function:
    """Compile with Numba on the first call, so that importing the library stays quick.

    It may call `helper`s of its own module only, since Numba's disk cache watches one file.
    """
    kernel: Any = None

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        nonlocal kernel
        if kernel is not None:
            return kernel(*args)
        with _compiler:
            kernel = kernel or _compile(function, args)
            if function.__globals__.get(function.__name__) is call:
                function.__globals__[function.__name__] = kernel  # its module then calls it directly
        return kernel(*args)

    return cast(Function, call)


def helper(function: Function) -> Function:
    """Marks a function that compiled ones call."""
    cast(Any, function).is_helper = True
    return function


def _compile(function: Any, args: tuple[Any, ...]) -> Any:
    import numba

    signature = tuple(map(numba.typeof, args))
    # A cache that is unwritable, full or damaged raises all kinds of errors, and none need stop the work.
    with contextlib.suppress(Exception):
        kernel = _jit(function, cache=True)
        try:
            kernel.compile(signature)
        except Exception:
            kernel.recompile()  # empties the cache's index, so that a damaged entry is written afresh
            kernel.compile(signature)
        _Costs.is_cache_filled = bool(kernel.stats.cache_hits)
        return kernel
    return _jit(function, cache=False)


def _jit(function: Any, cache: bool) -> Any:
    """No fastmath, which would reorder sums and so change their bits."""
    import numba

    for name in function.__code__.co_names:
        callee = function.__globals__.get(name)
        if hasattr(callee, "is_helper") and not hasattr(callee, "py_func"):
            function.__globals__[name] = _jit(callee, cache=False)
    return numba.njit(cache=cache, nogil=True, error_model="numpy")(function)


def sum_in_order(terms: Floats) -> Any:
    """The sum from left to right, which rounds as a loop does. `np.sum` adds in pairs."""
    return np.cumsum(terms)[-1] if len(terms) else np.float64(0)
