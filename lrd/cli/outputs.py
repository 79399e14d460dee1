"""Refusing, before any work, an output that would destroy an input or cannot be written."""

import argparse
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from lrd.data import files
from lrd.data.folder import Folder
from lrd.errors import LrdError
from lrd.nn.pretrained import FOLDER_VARIABLE
from lrd.storage.folders import is_part_of_a_model, model_files

_NEVER_DATA = (".json", ".safetensors", ".pdf")


def _identity(path: Path) -> object:
    """Equal for two names of one file, be they links, or spellings that the disk treats alike."""
    try:
        status = path.stat()
    except OSError:
        return os.path.normcase(os.path.realpath(path))
    return status.st_dev, status.st_ino


def _inputs(args: argparse.Namespace) -> Iterator[tuple[Path, str]]:
    yield from ((path, "an input") for path in (*vars(args).get("pictures", ()), args.mask) if path)
    yield from ((path, "part of the model") for path in model_files(Path(args.model)))
    if trunk := args.trunk or os.environ.get(FOLDER_VARIABLE):
        yield from ((path, "part of the trunk") for path in Path(trunk).glob("*"))
    for path in args.data or ():
        yield path, "the data"
        # Labels and splits may lie beside what was named.
        for pattern in ("*-ubyte*", "list_eval_partition.*", "CelebA-HQ-to-CelebA-mapping.txt"):
            yield from ((beside, "part of the data") for beside in path.absolute().parent.glob(pattern))
        for name in Folder(path).names if path.is_dir() else ():
            if not name.lower().endswith(_NEVER_DATA):
                yield path / name, "part of the data"


def require_safe(outputs: Mapping[str, Path | None], args: argparse.Namespace) -> None:
    """`outputs` are by their flags. No model's own file is an output, even if another model is run."""
    given = {flag: path for flag, path in outputs.items() if path and (path.is_file() or not path.exists())}
    for flag, path in outputs.items():
        if path and path.is_dir():
            raise LrdError(f"{path}: is a folder; {flag} names a file")
    taken = {_identity(path): "part of a model" for path in given.values() if is_part_of_a_model(path)}
    if any(path.exists() for path in given.values()):
        taken |= {_identity(path): role for path, role in _inputs(args)}
    for flag, path in given.items():
        files.require_writable(path.parent)
        if role := taken.get(_identity(path)):
            raise LrdError(f"{flag} would overwrite {path}, which is {role}")
        taken[_identity(path)] = f"also {flag}"
