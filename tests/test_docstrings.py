"""Every public name has a docstring that names its arguments, since the reference is made of them."""

import dataclasses
import importlib
import inspect
import re
from pathlib import Path

import pytest

REFERENCE = Path(__file__).parents[1] / "docs" / "reference"
MODULES = [
    "lrd",
    "lrd.exploring",
    "lrd.figure",
    "lrd.rendering",
    "lrd.reproduction",
    "utpa_sim",
    "utpa_sim.gp",
    "utpa_sim.formula",
    "utpa_sim.reproduction",
    "utpa_sim.studies",
    "utpa_sim.tables",
]


def is_ours(thing):
    return getattr(thing, "__module__", "").split(".")[0] in ("lrd", "utpa_sim")


def arguments_of(function):
    return [name for name in inspect.signature(function).parameters if name not in ("self", "cls")]


def gaps_in(name, text, arguments):
    if not text:
        return [f"{name} has no docstring"]
    unnamed = [argument for argument in arguments if not re.search(rf"\b{argument}\b", text)]
    return [f"{name} does not name {', '.join(unnamed)}"] if unnamed else []


def members_of(cls):
    """A class's public methods and properties, with those that it inherits from our other classes."""
    names = {name for base in cls.__mro__ if is_ours(base) for name in vars(base)}
    for name in sorted(name for name in names if not name.startswith("_")):
        member = getattr(cls, name)
        if inspect.isfunction(member) or inspect.ismethod(member):
            yield name, inspect.getdoc(member), arguments_of(member)
        elif "property" in type(member).__name__:
            yield name, inspect.getdoc(member), []


def constructor_arguments(cls):
    """What a class's docstring must name. A result says "Made by `f`", and only its public fields count."""
    if issubclass(cls, BaseException):
        return []
    if "Made by" in (cls.__doc__ or "") and not dataclasses.is_dataclass(cls):
        return []
    return [name for name in arguments_of(cls) if not name.startswith("_")]


def gaps_of(name, thing):
    if inspect.isfunction(thing):
        return gaps_in(name, thing.__doc__, arguments_of(thing))
    if not inspect.isclass(thing):
        return []
    gaps = gaps_in(name, thing.__doc__, constructor_arguments(thing))
    for member, text, arguments in members_of(thing):
        gaps += gaps_in(f"{name}.{member}", text, arguments)
    return gaps


@pytest.mark.parametrize("name", MODULES)
def test_every_public_name_is_documented_with_its_arguments(name):
    module = importlib.import_module(name)
    gaps = [gap for public in module.__all__ for gap in gaps_of(public, getattr(module, public))]
    assert not gaps, "\n".join(gaps)


@pytest.mark.parametrize("name", MODULES)
def test_every_public_name_is_in_the_reference(name):
    page = (REFERENCE / f"{name.split('.')[0]}.rst").read_text("utf-8")
    module = importlib.import_module(name)
    if f"automodule:: {name}\n" not in page:
        section = page.split(f".. module:: {name}\n")[1].split(".. module::")[0]
        public = {public for public in module.__all__ if not inspect.ismodule(getattr(module, public))}
        assert set(re.findall(r"auto(?:class|function|exception):: (\w+)", section)) == public


def test_a_missing_docstring_and_a_missing_argument_are_noticed():
    def scale(x, factor):
        """Multiply `x`."""

    assert gaps_of("scale", scale) == ["scale does not name factor"]
    assert gaps_of("scale", lambda x: x) == ["scale has no docstring"]
