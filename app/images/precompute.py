"""The gallery's predictions, computed before anyone asks for them."""

from collections.abc import Iterator

import lrd
from uncertainty_lab.images import catalogue, scores, subjects, trunk
from uncertainty_lab.images.scene import Scene
from uncertainty_lab.images.state import ImagesState
from uncertainty_lab.images.views import overview
from uncertainty_lab.runtime.models import model


def _scenes(task: str) -> Iterator[Scene]:
    """Each of a task's pictures, under the settings with which the page opens."""
    state = ImagesState(task=task)
    for name in subjects.gallery(task):
        yield Scene(subjects.of_gallery(task, model(task, state.method).task, name), state)


def landing() -> None:
    overview.prepare(next(_scenes(catalogue.LANDING)))


def gallery() -> None:
    """Fill the cache. The menu's first tasks come last, so that they are evicted last."""
    trunk.preload(model(catalogue.LANDING, ImagesState().method))
    for task in reversed([name for name in catalogue.TASKS if name in lrd.shipped_models()]):
        for scene in _scenes(task):
            overview.prepare(scene)
            scores.is_unfamiliar(scene)
    subjects.gallery.cache_clear()  # 170 MB of photographs, most of which one lesson does not open
