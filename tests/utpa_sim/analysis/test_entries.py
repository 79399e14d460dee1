import numpy as np
import pytest
from pytest import approx

import utpa_sim as ut
from utpa_sim.analysis.entries import without_other_entries
from utpa_sim.analysis.inputs import scalar_nodes
from utpa_sim.engine.program import PointFunction

x, y = ut.normal(size=2)
t = np.linspace(0, 1, 12)
wave = np.sin(x * t)
SEPARABLE = {
    "a curve": wave,
    "used twice": wave * np.exp(-wave * y),
    "a table": (wave[:, None] * (y + t)).T[::-2].reshape(-1),
    "a choice": np.where((wave > 0.2) & (y > t), wave, t),
    "own noise": wave + ut.normal(size=12),
    "differences": np.diff(wave),
}
ENTANGLED = {
    "centred": wave - wave.mean(),
    "a product": np.cos(np.tri(12) @ wave),
    "an entry": wave * wave[3],
}


@pytest.mark.parametrize("name", SEPARABLE | ENTANGLED)
def test_an_entry_alone_has_the_value_that_it_has_in_its_array(name):
    nodes = scalar_nodes((SEPARABLE | ENTANGLED)[name])[0]
    alone = [without_other_entries(node) for node in nodes]
    both = PointFunction(nodes + alone)
    values = both.at_scores(np.random.default_rng(0).standard_normal((len(both.sources), 20)))[0]
    assert values[len(nodes) :] == approx(values[: len(nodes)])
    if name in SEPARABLE:
        assert not any(step.shape for step in PointFunction(alone).operations)


def test_a_curve_has_its_closed_form():
    sds = [each.std() for each in ut.evaluate(wave, 128)]
    assert sds == approx(np.sqrt((1 - np.exp(-2 * t**2)) / 2), rel=1e-3)


@pytest.mark.slow
def test_too_many_entries_are_refused():
    with pytest.raises(ut.TooLargeError, match="fewer entries"):
        ut.evaluate(np.sin(x * np.linspace(0, 1, 30_000)).given(x > 0))
