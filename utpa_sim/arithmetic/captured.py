"""Notices when the variables that a user's function reads change after an expression is built on it.

Python looks up a function's outer variables when it runs, and an expression runs long after it is built.
"""

import contextlib
import dis
import functools
import inspect
import itertools
import logging
import numbers
import sys
import sysconfig
import zlib
from collections import deque
from collections.abc import Hashable, Iterator
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType

import numpy as np

_PLAIN = (numbers.Number, np.generic, str, bytes, type(None))
_TRANSPARENT = (dict, list, tuple, FunctionType, MethodType, ModuleType, type, property, functools.partial)
_LIBRARY_DEPTH = 2
_MOST_VARIABLES = 2000


class CapturedVariables:
    """The variables that a function and its plain arguments can reach, as they were at first.

    Those that the function changes itself, such as a counter or a cache, are ignored.
    """

    def __init__(self, roots: dict[str, object]) -> None:
        self._roots = roots
        self._digests = _Snapshot(roots).digests

    def changed(self) -> list[str]:
        now = _Snapshot(self._roots).digests
        return [name for name, digest in self._digests.items() if now.get(name, digest) != digest]

    def forget_changed(self) -> None:
        """Call after the function has run, to stop watching what it changed."""
        changed = set(self.changed())
        self._digests = {name: digest for name, digest in self._digests.items() if name not in changed}


class _Snapshot:
    """`digests` maps the name of each variable, such as `beam.depth`, to a digest of its value."""

    def __init__(self, roots: dict[str, object]) -> None:
        self.digests: dict[str, Hashable] = {}
        self._mentioned = {"__call__"}  # of a user's objects, only attributes that their code names are read
        # A method met late can mention an attribute of an object met early, so walk until nothing is new.
        count = 0
        while count != len(self._mentioned):
            count, self.digests = len(self._mentioned), {}
            self._visit(roots)

    def _visit(self, roots: dict[str, object]) -> None:
        """Nearest first, and only a little way into libraries' objects, which can reach everything."""
        queue = deque((name, value, 0) for name, value in roots.items())
        seen: dict[int, object] = {}
        while queue:
            name, value, depth = queue.popleft()
            while name in self.digests:  # two functions may each have a variable of this name
                name += " "
            self.digests[name] = _digest(value)
            if isinstance(value, _PLAIN) or id(value) in seen or depth >= _LIBRARY_DEPTH:
                continue
            seen[id(value)] = value
            is_foreign = depth > 0 or (_is_library(type(value)) and not isinstance(value, _TRANSPARENT))
            room = _MOST_VARIABLES - len(self.digests) - len(queue)
            parts = itertools.islice(self._parts(name, value), max(0, min(room, 64) if is_foreign else room))
            queue.extend((part_name, part, depth + is_foreign) for part_name, part in parts)

    def _parts(self, name: str, value: object) -> Iterator[tuple[str, object]]:
        if isinstance(value, FunctionType):
            yield from self._read_by(value)
        elif isinstance(value, MethodType):
            yield from ((f"{name}.__func__", value.__func__), ("self", value.__self__))
        elif isinstance(value, property):
            yield f"{name}.fget", value.fget
        elif isinstance(value, functools.partial):
            yield from ((f"{name}.{part}", getattr(value, part)) for part in ("func", "args", "keywords"))
        elif isinstance(value, dict):
            yield from ((f"{name}[{key!r}]", item) for key, item in list(value.items()))
        elif isinstance(value, list | tuple):
            yield from (
                (f"{name}[{k}]", item) for k, item in enumerate(value) if not isinstance(item, _PLAIN)
            )
        elif not isinstance(value, logging.Logger | np.ndarray) and not hasattr(type(value), "to_numpy"):
            yield from ((f"{name}.{key}", item) for key, item in self._attributes(value))

    def _read_by(self, function: FunctionType) -> Iterator[tuple[str, object]]:
        code = function.__code__
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # not assigned yet
                yield name, cell.cell_contents
        if _is_library(function):
            return
        global_names, mentioned = _names_in(code)
        self._mentioned |= mentioned
        yield from (
            (name, function.__globals__[name]) for name in global_names if name in function.__globals__
        )
        yield f"a default of {function.__name__}", (function.__defaults__, function.__kwdefaults__)

    def _attributes(self, value: object) -> list[tuple[str, object]]:
        is_namespace = isinstance(value, ModuleType | type)
        is_library = _is_library(value if is_namespace else type(value))
        if is_namespace and is_library:
            return []
        own = dict(getattr(value, "__dict__", {}))
        inherited: dict[str, object] = {}
        for base in reversed((value if isinstance(value, type) else type(value)).__mro__[:-1]):
            inherited |= vars(base)
        if not is_namespace:  # a class with __slots__ holds a descriptor in place of each value
            slots = [key for key, item in inherited.items() if inspect.ismemberdescriptor(item)]
            own |= {key: getattr(value, key, None) for key in slots}
        if is_library:
            return list(own.items())
        return [(key, item) for key, item in (inherited | own).items() if key in self._mentioned]


def _is_library(definition: object) -> bool:
    """Whether a function, class or module was installed, rather than written by the user."""
    if isinstance(definition, FunctionType):
        is_ours = (definition.__module__ or "").startswith("utpa_sim.")
        return is_ours or _is_installed(definition.__code__.co_filename)
    name = definition.__name__ if isinstance(definition, ModuleType) else definition.__module__
    path = getattr(sys.modules.get(name), "__file__", None) or ""
    package = name.partition(".")[0]
    return package == "utpa_sim" or package in sys.stdlib_module_names or _is_installed(path)


@functools.lru_cache(maxsize=256)
def _is_installed(path: str) -> bool:
    in_packages = not {"site-packages", "dist-packages"}.isdisjoint(PurePath(path).parts)
    return in_packages or path.startswith(sysconfig.get_path("stdlib"))


@functools.lru_cache(maxsize=256)
def _names_in(code: CodeType) -> tuple[tuple[str, ...], frozenset[str]]:
    """The globals that the code reads, and every name or string in it that could be an attribute's."""
    global_names = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    mentioned = {*code.co_names, *(item for item in code.co_consts if isinstance(item, str))}
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            global_names += _names_in(inner)[0]
            mentioned |= _names_in(inner)[1]
    return tuple(dict.fromkeys(global_names)), frozenset(mentioned)


def _digest(value: object) -> Hashable:
    """Equal for equal contents. What a container holds, other than plain values, is digested separately."""
    if isinstance(value, _PLAIN):
        return value if value == value else "NaN"
    if isinstance(value, list | tuple | set | frozenset):
        return hash(tuple(_digest(item) if isinstance(item, _PLAIN) else None for item in value))
    if isinstance(value, FunctionType):
        return value.__code__
    if isinstance(value, np.ndarray) or hasattr(type(value), "to_numpy"):
        array = np.asarray(value)
        if array.dtype.hasobject:
            return _digest(array.ravel().tolist())
        return array.shape, zlib.crc32(array.tobytes())
    if isinstance(value, np.ufunc | type) or inspect.isbuiltin(value):
        return id(value)
    return type(value).__name__
