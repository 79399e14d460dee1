"""The landing page's prediction, computed before anyone asks for it."""

import lrd
from uncertainty_lab.images import catalogue, photographs
from uncertainty_lab.images.scene import Scene
from uncertainty_lab.images.state import State
from uncertainty_lab.images.views import alternatives
from uncertainty_lab.shared.models import model


def prepare() -> None:
    state = State(task=catalogue.LANDING)
    network = model(state.task, state.method)
    assert isinstance(network, lrd.PhotoModel)
    name, example = next(iter(lrd.shipped_examples(state.task).items()))
    subject = photographs.subject(name, network.task, (), lambda: (example.input, example.truth))
    alternatives.content(Scene(subject, state))
