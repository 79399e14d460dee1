"""A task's examples, from data paths or from single pictures."""

from collections.abc import Collection, Sequence
from pathlib import Path

from torch import Tensor

from lrd.data.examples import SPLITS, Examples, Splits
from lrd.data.recognising import sources_at
from lrd.errors import LrdError
from lrd.tasks.base import Task

_COUNTS = {1: "one picture", 2: "two pictures"}


def open_data(paths: Sequence[Path | str], task: Task, digits: Collection[int] | None = None) -> Splits:
    """The training, validation and test examples under `paths`; docs/training.md lists the layouts.

    `digits` keeps only those labels of an idx data set.
    """
    opened = [task.examples(source) for path in paths for source in sources_at(Path(path), digits)]
    return {split: sum((splits[split] for splits in opened), Examples()) for split in SPLITS}


def example_from(task: Task, *pictures: Tensor) -> tuple[Tensor, Tensor | None]:
    """A task's input for one picture (two for flow), and the whole true output if the picture holds it."""
    wanted = len(task.frames)
    if len(pictures) != wanted:
        raise LrdError(f"{task.kind} takes {_COUNTS.get(wanted, f'{wanted} pictures')}, not {len(pictures)}")
    return task.example_from(*pictures)
