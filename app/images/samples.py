"""The gallery's pictures, as subjects."""

from dataclasses import replace
from functools import cache

import lrd
from lrd.storage.gallery import ShippedExample
from lrd.tasks import PhotoTask
from uncertainty_lab.images import photographs
from uncertainty_lab.images.state import Strokes
from uncertainty_lab.images.subject import Subject


@cache
def of(model_name: str) -> dict[str, ShippedExample]:
    return lrd.shipped_examples(model_name)


def subject(model_name: str, task: lrd.Task, name: str, strokes: Strokes = ()) -> Subject:
    """Only a photograph can have `strokes`, and it is then the gallery's no more."""
    example = of(model_name)[name]
    if not isinstance(task, PhotoTask):
        return Subject(name, task, example.input, example.truth, name)
    photograph = photographs.subject(name, task, strokes, lambda: (example.input, example.truth))
    return photograph if strokes else replace(photograph, sample=name)
