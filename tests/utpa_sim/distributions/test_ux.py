import csv
from importlib.resources import files

import numpy as np
import pytest
from pytest import approx
from signaloid.distributional.distributional import DistributionalValue

import utpa_sim as ut


@pytest.mark.parametrize(
    "value",
    [
        ut.normal(1, 2) * ut.uniform(),
        ut.lognormal(-30, 1),
        ut.normal(-1e22, 1e20),
        ut.constant(7),
        ut.normal() > 1,
    ],
)
def test_signaloid_reads_what_we_write(value):
    d = ut.evaluate(value, r=64)
    theirs = DistributionalValue.parse(d.to_ux())
    assert theirs.positions.tolist() == d.positions.tolist()
    assert theirs.masses == approx(d.masses, abs=1e-14)
    assert sum(map(int, theirs.raw_masses)) == 2**63
    assert theirs.mean == approx(d.mean(), rel=1e-4)
    back = ut.Distribution.from_ux(str(theirs))
    assert back.positions.tolist() == d.positions.tolist()
    assert back.masses == approx(d.masses, abs=1e-14)


@pytest.mark.slow
def test_we_read_signaloids_samples_as_it_does():
    table = files("signaloid.distributional") / "test_ux_value_pairs.csv"
    compared = 0
    for text, _ in csv.reader(table.read_text().splitlines()):
        theirs = DistributionalValue.parse(text) or DistributionalValue.parse(text, double_precision=False)
        held = np.isfinite(theirs.positions) & (theirs.masses > 0)
        if held.any():
            expected = ut.Distribution.from_samples(theirs.positions[held], theirs.masses[held])
            ours = ut.Distribution.from_ux(text)
            assert ut.wasserstein(ours, expected) <= 1e-9 * expected.std()
            compared += 1
    assert compared > 600


def test_the_undefined_share_survives_a_round_trip():
    d = ut.evaluate(np.sqrt(ut.uniform(-1, 3)), r=32, warn=False)
    assert ut.Distribution.from_ux(d.to_ux()).undefined == approx(0.25)
    assert ut.evaluate(ut.from_ux(d.to_ux()) + 1, warn=False).mean() == approx(d.mean() + 1, abs=1e-3)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:-2], "declares 4 atoms"),
        (lambda text: text[:-1], "cut short"),
        (lambda text: text.replace("Ux", "Uy"), "not a Ux string"),
        (lambda text: None, "not a Ux string"),
    ],
)
def test_a_damaged_string_is_refused(damage, cause):
    with pytest.raises(ut.UncertaintyError, match=cause):
        ut.from_ux(damage(ut.evaluate(ut.normal(), 4).to_ux()))


@pytest.mark.filterwarnings("error")
def test_any_damage_gives_a_distribution_or_our_own_error():
    text, rng, refused = ut.evaluate(ut.normal(), 4).to_ux(), np.random.default_rng(0), 0
    for _ in range(1500):
        characters = list(text)
        for place in rng.integers(len(text), size=rng.integers(1, 6)):
            characters[place] = rng.choice(
                ["0", "7", "F", "7FF", "FFFF", "", "x", "٣", " "], p=[0.3] * 3 + [0.1 / 6] * 6
            )
        try:
            d = ut.Distribution.from_ux("".join(characters))
        except ut.UncertaintyError:
            refused += 1
        else:
            assert d.cdf(np.inf) == 1 and np.isfinite(d.median())
    assert 100 < refused < 1400
