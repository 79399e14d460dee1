"""Pint's quantities in Python: they convert, a mismatch is an error, and they reach the budget."""

import numpy as np
import pint
import pytest
from matplotlib.figure import Figure
from pytest import approx

import utpa_sim as ut

U = pint.UnitRegistry()


def moments(value, unit):
    found = ut.evaluate(value, r=128)
    return found.mean().m_as(unit), found.std().m_as(unit)


@pytest.mark.parametrize(
    ("make", "mean", "sd"),
    [
        (lambda: ut.normal(2 * U.m, 5 * U.cm), 2, 0.05),
        (lambda: ut.normal(2, 0.05) * U.m, 2, 0.05),
        (lambda: U.cm * ut.normal(200, 5), 2, 0.05),
        (lambda: U.Quantity(ut.normal(2, 0.05), "km").to("mm") / 1000, 2, 0.05),
        (lambda: ut.normal(1, 0.1) / (2 / U.m) + 50 * U.cm, 1, 0.05),
        (lambda: np.multiply(ut.normal(1, 0.1), 2 * U.m), 2, 0.2),
        (lambda: np.sqrt(ut.normal(4 * U.m**2, 400 * U.mm**2)), 2, 1e-4),
        (lambda: (ut.normal(1, 0.1) + 500 * U.mm / U.m) * U.m, 1.5, 0.1),
        (lambda: np.where(ut.normal() > 0, 1 * U.m, 300 * U.cm), 2, 1),
        (lambda: np.interp(ut.uniform(), [0, 1], [0, 120] * U.cm), 0.6, 0.12**0.5),
        (lambda: ut.uniform(0, 120 * U.cm), 0.6, 0.12**0.5),
        (lambda: ut.lognormal(mean=2 * U.m, sd=10 * U.cm), 2, 0.1),
        (lambda: ut.from_samples([1 * U.m, 300 * U.cm]), 2, 1),
        (lambda: ut.from_certificate(2 * U.m, 4 * U.mm, k=2), 2, 0.002),
        (lambda: ut.normal(np.array([1, 3]) * U.m, 1 * U.m).sum(), 4, 2**0.5),
        (lambda: sum(ut.correlate([ut.normal(1, 1) * U.m, ut.normal(0, 100) * U.cm], 1.0), 0 * U.m), 1, 2),
    ],
)
def test_quantities_convert(make, mean, sd):
    assert moments(make(), "m") == approx((mean, sd), rel=1e-3)


def test_a_mismatch_is_an_error():
    length = ut.normal(2, 0.1) * U.m
    for misuse in (
        lambda: length + 1 * U.s,
        lambda: ut.normal() + length,
        lambda: np.exp(length),
        lambda: length > 1 * U.kg,
        lambda: ut.normal(2 * U.m, 1 * U.s),
        lambda: ut.evaluate(length).cdf(2),
    ):
        with pytest.raises((pint.DimensionalityError, ut.UncertaintyError)):
            misuse()


def test_a_result_takes_and_gives_quantities():
    heat = ut.normal(U.Quantity(20, "degC"), U.Quantity(0.9, "degF"))
    found = ut.evaluate(heat)
    assert (found.mean().m_as("K"), found.std().m_as("K")) == approx((293.15, 0.5))
    assert found.cdf(293.15 * U.K) == approx(0.5) == ut.probability(heat > U.Quantity(68, "degF"))
    assert found.pdf(found.mean()).m_as("1/K") == approx(0.7979, rel=1e-3)
    assert ut.evaluate(ut.normal(U.Quantity(20, "degC"), 0) + 0 * U.delta_degC).mean().m == 20
    assert f"{found:.1f}" == "(20.0 ± 0.5) °C" and "°C" in found._repr_html_()
    assert found.plot(Figure().subplots(), name="T").get_xlabel() == "T (°C)"
    column = ut.evaluate(ut.normal([1, 2], 0.1) * U.m)
    assert column.interval()[1].m_as("cm") == approx([119.6, 219.6], abs=0.2)
    assert column[1].mean().m_as("m") == approx(2) and "mean (m)" in column.to_frame()


def test_units_reach_the_budget_and_the_report():
    m, v = ut.normal(100.28 * U.mg, 50 * U.ug), ut.normal(100, 0.07) * U.mL
    budget = ut.budget((m / v).to("mg/L"), {"m": m, "V": v}, name="c", r=64)
    assert budget.statement() == "c = (1002.8 ± 1.7) mg/L (k = 1.96, 95 %)"
    assert (budget["m"].unit, budget["m"].standard_uncertainty) == ("mg", approx(0.05))
    assert "V (mL)" in ut.Report(budget).html()
    assert ut.sensitivity(m / v, [m, v]).first == approx([0.34, 0.66], abs=0.02)
    with pytest.raises(ut.UncertaintyError, match="convert"):
        str(ut.Report(budget, unit="g/L"))


def test_a_fit_predicts_and_inverts_with_units():
    x, y = np.arange(1.0, 6), np.array([2.1, 3.9, 6.2, 7.8, 10.3])
    plain = ut.curve_fit(lambda x, a, b: a + b * x, x, y, sigma=0.2, absolute_sigma=True)
    fit = ut.curve_fit(lambda x, a, b: a + b * x, x * U.mg, y * U.V, sigma=200 * U.mV, absolute_sigma=True)
    assert moments(fit(0.003 * U.g), "V") == approx((plain.curve(3), plain.standard_error(3)), rel=1e-3)
    assert moments(fit.invert(6000 * U.mV), "mg")[0] == approx(ut.evaluate(plain.invert(6), r=128).mean())
    with pytest.raises(ut.UncertaintyError, match="do not match"):
        fit(3)


def test_a_result_with_a_unit_can_be_used_again():
    lengths = ut.evaluate(ut.normal(np.array([1.0, 2.0]) * U.m, 10 * U.cm), 32)
    assert len(lengths) == 2 and lengths[1].error.m_as("cm") == approx(0, abs=0.1)
    assert moments(ut.from_distribution(lengths[1]), "cm") == approx((200, 10))
    with pytest.raises(ut.UncertaintyError, match="has a unit"):
        ut.wasserstein(lengths[0], lengths[1])


def test_a_complex_value_takes_a_unit():
    impedance = (ut.normal(3, 0.01) + 4j) * U.kohm
    assert moments(abs(impedance), "ohm") == approx((5000, 6), rel=1e-3)
