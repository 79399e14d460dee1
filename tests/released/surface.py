"""Describes the public surface of the installed libraries and commands as plain data.

To record a release: `python tests/released/surface.py > tests/released/COMMIT.json`.
"""

import argparse
import contextlib
import dataclasses
import importlib
import inspect
import io
import json
import operator
import pkgutil
from pathlib import Path
from unittest import mock

LIBRARIES = ("lrd", "utpa_sim")
COMMANDS = {
    "lrd": ("lrd.cli", ["train", "evaluate", "predict", "reproduce"]),
    "utpa-sim": ("utpa_sim.cli", ["eval", "gp", "reproduce"]),
    "uncertainty-lab": ("uncertainty_lab.launch", [""]),
}
ROOT = Path(__file__).parents[2]
STORED = "tests/lrd/stored/version-1"
JSON_COMMANDS = [
    f"lrd evaluate {STORED}/model --data {STORED}/data.npz --samples 4 --json",
    "utpa-sim eval a*b a=1+-0.1 b=2+-0.1 --above 2 --ux --json",
    "utpa-sim gp assets/tables/nile.csv --x year --y volume --input 1900+-10 --above 900 --ux --json",
]
OPERATORS = {name for name in dir(operator) + dir(float) if name.startswith("__")} - set(dir(object))
OPERATORS |= {"__call__", "__iter__", "__len__", "__lt__", "__le__", "__gt__", "__ge__"}
LITERALS = (bool, int, float, str, tuple, type(None))


def parameters(function):
    """[name, kind, default] of each parameter. A default that is no literal is only known to exist."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # a built-in's subclass, such as an exception
        return None

    def default(value):
        if value is inspect.Parameter.empty:
            return None
        return repr(value) if isinstance(value, LITERALS) else "..."

    return [[p.name, p.kind.name, default(p.default)] for p in signature.parameters.values()]


def members(cls):
    """The public attributes and operators that the class has from the libraries, with methods' parameters."""
    ours = [base for base in cls.__mro__ if base.__module__.partition(".")[0] in LIBRARIES]
    found = {field.name: None for field in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else {}
    for name, value in ((name, value) for base in reversed(ours) for name, value in vars(base).items()):
        is_method = inspect.isfunction(value) or isinstance(value, classmethod | staticmethod)
        if is_method and not name.startswith("_"):
            found[name] = parameters(getattr(cls, name))
        elif not name.startswith("_") or (is_method and name in OPERATORS):
            found[name] = None
    return {name: value for name, value in found.items() if not name.startswith("_") or name in OPERATORS}


def describe(value):
    if inspect.isclass(value):
        bases = [base.__name__ for base in value.__mro__] if issubclass(value, BaseException) else []
        return {"parameters": parameters(value), "members": members(value), "bases": bases}
    return {"parameters": parameters(value)} if inspect.isfunction(value) else {}


def public_modules():
    for library in LIBRARIES:
        package = importlib.import_module(library)
        names = [module.name for module in pkgutil.walk_packages(package.__path__, f"{library}.")]
        modules = [package, *(importlib.import_module(n) for n in names if not n.endswith("__main__"))]
        yield from (module for module in modules if hasattr(module, "__all__"))


def arguments(command, subcommand):
    """Each flag and positional argument of a command, read from the parser that prints its help."""
    parsers = []
    main = importlib.import_module(COMMANDS[command][0]).main
    with (
        mock.patch.object(argparse.ArgumentParser, "print_help", lambda parser, *_: parsers.append(parser)),
        mock.patch("sys.argv", [command, *subcommand.split(), "--help"]),
        contextlib.suppress(SystemExit),
    ):
        main()
    found, positions = {}, iter(range(1, 10))
    for action in parsers[0]._actions:
        for name in action.option_strings or [f"argument {next(positions)}"]:
            choices = None if action.choices is None else [str(choice) for choice in action.choices]
            found[name] = {"values": action.nargs, "required": action.required, "choices": choices}
    return found


def key_paths(content, prefix=""):
    for key, value in content.items():
        yield prefix + key
        if isinstance(value, dict):
            yield from key_paths(value, f"{prefix}{key}.")


def json_keys(line):
    """The keys, at any depth, of the JSON that a command line prints."""
    command, *words = line.split()
    with contextlib.chdir(ROOT), contextlib.redirect_stdout(io.StringIO()) as printed:
        importlib.import_module(COMMANDS[command][0]).main(words)
    return sorted(key_paths(json.loads(printed.getvalue())))


if __name__ == "__main__":
    record = {
        f"{module.__name__}:{name}": describe(getattr(module, name))
        for module in public_modules()
        for name in module.__all__
    }
    for command, (_, subcommands) in COMMANDS.items():
        record |= {f"$ {command} {name}".strip(): arguments(command, name) for name in subcommands}
    record |= {f"> {line}": json_keys(line) for line in JSON_COMMANDS}
    print(
        "{\n" + ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in record.items()) + "\n}"
    )
