"""Programs written against a release keep working. Never edit a record: add one for each release."""

import importlib
import json
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

HERE = Path(__file__).parent
surface = SimpleNamespace(**runpy.run_path(str(HERE / "surface.py")))
RECORDS = {path.stem: json.loads(path.read_text("utf-8")) for path in HERE.glob("*.json")}
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD", "VAR_POSITIONAL")

# A corrected wrong result is no break: (function, parameter) whose default gave one.
CORRECTED_DEFAULTS = {("lrd:Uncertainty.with_rank", "update_diagonal")}


def recorded(*starts):
    cases = [
        (release, key) for release, record in RECORDS.items() for key in record if key.startswith(starts)
    ]
    values = [(key, RECORDS[release][key]) for release, key in cases]
    return pytest.mark.parametrize(("key", "then"), values, ids=[" ".join(case) for case in cases])


def broken_calls(function, then, now):
    """Why a call that the released parameters allowed would now fail or mean something else."""
    if then is None:
        return []
    if now is None:
        return [f"{function} cannot be called"]
    problems = []
    order_then, order_now = ([name for name, kind, _ in ps if kind in POSITIONAL] for ps in (then, now))
    if order_now[: len(order_then)] != order_then:
        problems.append(f"{function} took {order_then} by position, and takes {order_now}")
    present = {name: (kind, default) for name, kind, default in now}
    for name, kind, default in then:
        if name not in present or present[name][0] not in (kind, "POSITIONAL_OR_KEYWORD"):
            problems.append(f"{function} lost its parameter {name}")
        elif default not in (None, present[name][1]) and (function, name) not in CORRECTED_DEFAULTS:
            problems.append(f"{function}: the default of {name} was {default}, and is {present[name][1]}")
    added = [p for p in now if p[0] not in [name for name, _, _ in then] and not p[1].startswith("VAR")]
    return problems + [
        f"{function} needs a new argument, {name}" for name, _, default in added if not default
    ]


@recorded("lrd", "utpa_sim")
def test_a_name_is_where_it_was_and_takes_the_same_calls(key, then):
    path, name = key.split(":")
    module = importlib.import_module(path)
    assert module.__name__ == path and name in module.__all__
    now = surface.describe(getattr(module, name))
    problems = broken_calls(key, then.get("parameters"), now.get("parameters"))
    for member, parameters in then.get("members", {}).items():
        if member in now["members"]:
            problems += broken_calls(f"{key}.{member}", parameters, now["members"][member])
        else:
            problems.append(f"{key} lost {member}")
    assert problems == []
    assert set(then.get("bases", ())) <= set(now.get("bases", ()))


@recorded("$")
def test_a_command_takes_the_same_arguments(key, then):
    _, command, *subcommand = key.split()
    now = surface.arguments(command, "".join(subcommand))
    for flag, was in then.items():
        assert flag in now
        assert now[flag]["values"] in (was["values"], "+", "*", "?"), flag
        if was["choices"] and now[flag]["choices"]:
            assert set(was["choices"]) <= set(now[flag]["choices"]), flag
    assert [flag for flag in now if now[flag]["required"] and not then.get(flag, {}).get("required")] == []


@recorded(">")
def test_a_commands_json_has_the_same_keys(key, then):
    assert set(then) <= set(surface.json_keys(key.removeprefix("> ")))


@pytest.mark.parametrize(
    "changed", [lambda y, x=1: 0, lambda x: 0, lambda x, y=2: 0, lambda x, *, y=1: 0, lambda x, y=1, *, z: 0]
)
def test_the_comparison_sees_a_broken_call(changed):
    then = surface.parameters(lambda x, y=1: 0)
    assert broken_calls("f", then, surface.parameters(changed))
    assert not broken_calls("f", then, surface.parameters(lambda x=0, y=1, z=2, *, w=3: 0))
