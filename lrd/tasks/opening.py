"""A task's examples, from data paths or from single pictures."""

from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

from torch import Tensor

from lrd.data.datasets import sources_at
from lrd.data.examples import SPLITS, Examples, Splits
from lrd.data.options import ReadOptions
from lrd.errors import LrdError
from lrd.tasks.base import Task

_COUNTS = {1: "one picture", 2: "two pictures"}


def open_data(
    paths: Sequence[Path | str],
    task: Task,
    digits: Collection[int] | None = None,
    options: ReadOptions | None = None,
) -> Splits:
    """The training, validation and test examples under `paths`; docs/your-files.md lists the layouts.

    `digits` keeps only those labels of an idx data set.
    """
    options = options or ReadOptions()
    sources = [source for path in paths for source in sources_at(Path(path), digits, options)]
    opened = [task.examples(source) for source in sources]
    digests = Examples(digests=[partial(source.digest, options.value_range) for source in sources])
    return {split: sum((splits[split] for splits in opened), digests) for split in SPLITS}


def example_from(task: Task, *pictures: Tensor) -> tuple[Tensor, Tensor | None]:
    """The input of a `task` for its `pictures`, and the whole true output if they hold it, or else None.

    It takes one (C, H, W) picture in 0..1, or two for flow, and crops, scales and converts it.
    """
    wanted = len(task.frames)
    if len(pictures) != wanted:
        raise LrdError(f"{task.kind} takes {_COUNTS.get(wanted, f'{wanted} pictures')}, not {len(pictures)}")
    return task.example_from(*pictures)
