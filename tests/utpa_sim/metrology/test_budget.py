"""Budgets against the worked examples of JCGM 100 (annex H) and JCGM 101, and against GTC."""

import io
import math
from html.parser import HTMLParser

import GTC
import numpy as np
import openpyxl
import pytest
from scipy import stats

import utpa_sim as ut
from utpa_sim.arithmetic.uncertain import term_of
from utpa_sim.formula import Quantity
from utpa_sim.metrology.estimates import estimates_of, linearised

H2 = np.transpose(
    [
        [5.007, 4.994, 5.005, 4.990, 4.999],
        [19.663e-3, 19.639e-3, 19.640e-3, 19.685e-3, 19.678e-3],
        [1.0456, 1.0438, 1.0468, 1.0428, 1.0433],
    ]
)


def first_order(budget):
    return budget.value, budget.standard_uncertainty, budget.dof


def of_gtc(value):
    return pytest.approx((value.x, value.u, value.df), rel=1e-5)


def test_h1_the_end_gauge():
    given = {
        "ls": ut.from_certificate(50_000_623, 75, k=3, dof=18),
        "d": ut.from_certificate(215, 5.8, k=1, dof=24)
        + ut.from_certificate(0, 10, level=0.95, dof=5)
        + ut.from_certificate(0, 20, k=3, dof=8),
        "α": ut.uniform(9.5e-6, 13.5e-6),
        "θ": ut.normal(-0.1, 0.2) + ut.arcsine(-0.5, 0.5),
        "δα": ut.uniform(-1e-6, 1e-6),
        "δθ": ut.uniform(-0.05, 0.05),
    }
    ls, d, alpha, theta, d_alpha, d_theta = given.values()
    length = ls + d - ls * (d_alpha * theta + alpha * d_theta)
    budget = ut.budget(length, given, name="l", level=0.99, dof={"δα": 50, "δθ": 2}, r=64)
    assert [row.contribution for row in budget.rows] == pytest.approx([25, 9.7, 0, 0, 2.9, 16.6], abs=0.05)
    assert budget["d"].dof == pytest.approx(25.6, abs=0.2)
    assert budget["θ"].standard_uncertainty == pytest.approx(0.41, abs=0.005)
    assert (budget.standard_uncertainty, budget.dof) == pytest.approx((31.7, 16.7), abs=0.06)
    # The GUM multiplies the rounded 32 nm by 2.92, and so states 93.
    assert budget.first_order_statement("nm") == (
        "l = (50000838 ± 92) nm (k = 2.92, 99 %), from a t-distribution with 16 degrees of freedom"
    )


def test_h2_resistance_and_reactance_from_paired_readings():
    v, i, phi = ut.from_readings(H2)
    outputs = {"R": v / i * np.cos(phi), "X": v / i * np.sin(phi), "Z": v / i}
    budgets = [ut.budget(each, {"V": v, "I": i, "φ": phi}, r=64) for each in outputs.values()]
    pv, pi, pphi = GTC.type_a.multi_estimate_real(H2.T.tolist())
    peers = [pv / pi * GTC.cos(pphi), pv / pi * GTC.sin(pphi), pv / pi]
    assert [first_order(each) for each in budgets] == [of_gtc(each) for each in peers]
    assert [each.standard_uncertainty for each in budgets] == pytest.approx([0.071, 0.295, 0.236], abs=1e-3)
    pairs = np.triu_indices(3, 1)
    assert budgets[0].correlation[pairs] == pytest.approx([-0.36, 0.86, -0.65], abs=0.005)
    joint = ut.joint(outputs, r=64)
    assert joint.correlation[pairs] == pytest.approx([-0.588, -0.485, 0.993], abs=0.01)

    # As the next calculation's inputs, the outputs keep their correlation and their degrees of freedom.
    following = ut.budget(joint["X"] - joint["Z"], {"X": joint["X"], "Z": joint["Z"]}, r=64)
    assert first_order(following) == of_gtc(peers[1] - peers[2])


def test_h3_a_thermometers_correction_from_correlated_coefficients():
    estimates = [
        ut.from_certificate(-0.1712, 0.0029, 1, dof=9),
        ut.from_certificate(0.00218, 0.00067, 1, dof=9),
    ]
    intercept, slope = ut.correlate(estimates, -0.930)
    budget = ut.budget(intercept + 10 * slope, r=64)
    assert (str(ut.rounded(*first_order(budget)[:2])), budget.dof) == ("-0.1494 ± 0.0041", pytest.approx(9))
    assert [row.name for row in budget.rows] == ["unnamed 1", "unnamed 2"]


@pytest.mark.parametrize("seed", range(4))
def test_random_models_match_gtc(seed):
    rng = np.random.default_rng(seed)
    readings, rho = rng.normal(5, 0.1, rng.integers(2, 12)), rng.uniform(-0.9, 0.9)
    c, d = ut.correlate([ut.normal(1, 0.02), ut.normal(2, 0.05)], rho)
    ours = [ut.from_readings(readings), ut.triangular(2.9, 3, 3.1), c, d]
    pair = [GTC.ureal(1, 0.02, independent=False), GTC.ureal(2, 0.05, independent=False)]
    GTC.set_correlation(rho, *pair)
    peers = [GTC.type_a.estimate(readings), GTC.ureal(3, GTC.type_b.triangular(0.1)), *pair]

    def model(a, b, c, d):
        return a**2 * c / b + b**d

    budget, peer = ut.budget(model(*ours), dict(zip("abcd", ours, strict=True)), r=16), model(*peers)
    assert first_order(budget) == of_gtc(peer)
    assert [row.coefficient for row in budget.rows] == pytest.approx(
        [GTC.rp.sensitivity(peer, x) for x in peers]
    )
    assert budget.coverage_factor == pytest.approx(GTC.rp.k_factor(math.floor(peer.df)), rel=1e-4)


@pytest.mark.parametrize(
    "inputs",
    [
        lambda: [ut.normal(10, 0.1), 0],
        lambda: [ut.from_certificate(10, 0.2, dof=30), 0],
        lambda: ut.correlate([ut.normal(4, 0.1), ut.normal(6, 0.1)], -0.5),
    ],
)
def test_stated_degrees_of_freedom_give_students_interval(inputs):
    a, b = inputs()
    budget = ut.budget(a + b, {"a": a, "b": b}, dof={"a": 3}, r=256)
    assert budget.distribution.interval() == pytest.approx(stats.t(3, 10, 0.1).interval(0.95), abs=1e-3)
    assert budget.statement().startswith("y = 10.00 ± 0.32 (k = 3.18, 95 %), from a t-distribution with 3 ")


def test_stated_degrees_of_freedom_widen_any_shape():
    rng, x = np.random.default_rng(0), ut.uniform(4, 6)
    draws = 5 + rng.uniform(-1, 1, 400_000) * np.sqrt(4 / rng.chisquare(4, 400_000))
    budget = ut.budget(x, {"x": x}, dof={"x": 4}, r=256)
    assert budget.distribution.interval() == pytest.approx(np.quantile(draws, [0.025, 0.975]), abs=0.015)
    assert budget.statement().endswith("95 % interval [3.47, 6.53] (probabilistically symmetric)")


def test_every_form_of_a_report_says_that_no_sd_exists_and_gives_the_interval():
    d = ut.from_readings([10.1, 10.3, 10.2, 10.4])
    budget = ut.budget(math.pi * d**2 / 4, {"d": d}, digits=3)
    low, high = math.pi * np.square(stats.t(3, 10.25, 0.06455).interval(0.95)) / 4
    assert f"[{low:.2f}, {high:.2f}]" in budget.statement()
    report = ut.Report(budget, joint=ut.joint({"y": d**2, "d": d}, r=64))
    sheet = openpyxl.load_workbook(io.BytesIO(report.xlsx())).active
    for text in str(report), report.html(), str([*sheet.values]):
        assert budget.statement() in text and "no standard deviation exists" in text
        assert "does not exist" in text and "infinite" not in text
    assert "(no standard deviation exists)" in str(report.joint)


def test_a_tiny_correction_beside_a_large_value_keeps_its_coefficient():
    small = ut.normal(0, 1e-4)
    assert ut.budget(1e9 + 3 * small, {"small": small}, r=16)["small"].coefficient == pytest.approx(
        3, rel=1e-3
    )


@pytest.mark.parametrize("seed", range(10))
def test_a_coefficient_is_zero_where_the_input_cancels_and_undefined_at_a_jump(seed):
    value = np.random.default_rng(seed).uniform(1, 9)
    a, b = ut.normal(value, 0.1), ut.normal(3, 0.1)
    inputs = [term_of(a), term_of(b)]
    flat = [a * b / a, 1e9 * (a * b / a - b), a**2 - 2 * value * a, (a - value) ** 3, np.log(np.exp(a)) - a]
    steep = [np.sign(a - value), np.cbrt(a - value), 1e-9 * (a > value) + b]
    for results, expected in [(flat, 0), (steep, math.nan)]:
        slopes = [linearised([term_of(each)], inputs, estimates_of(inputs))[1][0, 0] for each in results]
        np.testing.assert_allclose(slopes, expected, atol=1e-2)


def test_correlated_inputs_have_their_own_indices_and_paired_or_discrete_ones_share_theirs():
    a, b = ut.correlate([ut.normal(0, 2), ut.normal()], 0.5)
    c, d = ut.from_rows([[0, 1], [1, 0], [2, 2]])
    e, f = ut.correlate([ut.discrete([0, 1]), ut.normal()], 0.5)
    inputs = dict(zip("abcdef", (a, b, c, d, e, f), strict=True))
    budget = ut.budget(a + b + c + d, inputs, r=16)
    assert ["".join(row.group) for row in budget.rows] == ["a", "b", "cd", "cd", "ef", "ef"]
    assert [row.first for row in budget.rows] == pytest.approx(np.array([6.25, 4, 2, 2, 0, 0]) / 9, abs=0.01)


@pytest.mark.parametrize(
    ("result", "digits", "adequate", "difference"),
    [
        (lambda: ut.normal(size=4).sum(), 2, True, 0),  # JCGM 101, 9.2.2
        (lambda: ut.uniform(-1, 1, size=4) @ np.sqrt([3, 3, 3, 300]), 2, False, 2.87),  # 9.2.4
        (lambda: ut.uniform(-1, 1, size=4) @ np.sqrt([3, 3, 3, 300]), 1, True, 2.87),
        (lambda: 1e6 * (ut.normal(0, 0.005, size=2) ** 2).sum(), 1, False, 184.4),  # 9.4.2
        (lambda: ut.from_readings([10.1, 10.3, 10.2]), 2, True, 0),
    ],
)
def test_the_verdict_on_first_order(result, digits, adequate, difference):
    verdict = ut.budget(result(), digits=digits, r=256).verdict
    assert verdict.adequate is adequate
    assert verdict.differences[1] == pytest.approx(difference, rel=0.01, abs=0.003)


@pytest.mark.parametrize(
    ("value", "uncertainty", "text", "concise"),
    [
        (100.021473, 0.000349, "100.02147 ± 0.00035", "100.02147(35)"),
        (1.23456, 0.0996, "1.23 ± 0.10", "1.23(10)"),
        (-0.0004, 0.125, "0.00 ± 0.13", "0.00(13)"),
        (12.34, 1.24, "12.3 ± 1.2", "12.3(1.2)"),
        (15678, 123, "15680 ± 120", "15680(120)"),
        (6.674301e-11, 1.52e-15, "(6.67430 ± 0.00015)e-11", "6.67430(15)e-11"),
        (6.02214e23, 1.2e19, "(6.02214 ± 0.00012)e23", "6.02214(12)e23"),
    ],
)
def test_rounding_follows_the_gum_and_reads_back(value, uncertainty, text, concise):
    found = ut.rounded(value, uncertainty)
    assert (str(found), found.concise) == (text, concise)
    for written in (text, concise):
        result = ut.evaluate(Quantity(written).uncertain(), 16)
        assert (result.mean(), result.std()) == pytest.approx((value, uncertainty), abs=0.05 * uncertainty)


def test_a_normal_pairs_region_has_the_chi_square_size():
    joint = ut.joint(ut.multivariate_normal([1, 2], [[4, 1.2], [1.2, 1]]), r=64)
    np.testing.assert_allclose(joint.covariance, [[4, 1.2], [1.2, 1]], rtol=1e-6)
    region = joint.region(0.95)
    assert region.k == pytest.approx(math.sqrt(stats.chi2(2).ppf(0.95)), rel=2e-3)
    from_centre = region.outline() - region.centre[:, None]
    assert region.contains(region.centre[:, None] + 0.999 * from_centre).all()
    assert not region.contains(region.centre[:, None] + 1.001 * from_centre).any()


@pytest.mark.parametrize(
    "outputs",
    [
        lambda a, b: [a * b, np.exp(a), b],
        lambda a, b: [a, 2 * a, a + b, 3.0],
        lambda a, b: [a / b, b],
    ],
    ids=["skewed", "singular", "heavy"],
)
def test_regions_hold_their_share_of_fresh_draws(outputs):
    values = outputs(ut.uniform(), ut.normal())
    region, draws = ut.joint(values, r=64).region(0.9), ut.sample(values, 40_000, seed=3)
    in_box = ((region.box[:, :1] <= draws) & (draws <= region.box[:, 1:])).all(axis=0)
    assert (region.contains(draws).mean(), in_box.mean()) == pytest.approx((0.9, 0.9), abs=0.006)


def test_a_users_text_stays_text_in_a_report(tmp_path):
    markup, formula = "<script>alert(1)</script>", "=SUM(A1:A9)"
    x = ut.normal(1, 0.123456789)
    budget = ut.budget(2 * x, {formula: x}, name=markup, r=16)
    report = ut.Report(budget, title=markup, unit=markup, model=f"{formula}\x07", notes=[markup, "#N/A"])

    tags, words, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), words.append
    parser.feed(report.html())
    assert "script" not in tags
    assert {markup, formula} <= set(words)

    report.save(tmp_path / "report.xlsx")
    sheet = openpyxl.load_workbook(io.BytesIO((tmp_path / "report.xlsx").read_bytes())).active
    assert {cell.data_type for row in sheet for cell in row} == {"s", "n"}
    row = next(row for row in sheet.values if row[0] == formula)
    _, value, uncertainty, dof, *products = row[:6]
    assert (value, uncertainty, *products) == pytest.approx((1, 0.123456789, 2, 0.246913578), rel=1e-9)
    assert dof == "∞"


def test_bad_arguments_are_named(tmp_path):
    x = ut.normal()
    for call, cause in [
        (lambda: ut.budget(x, [x]), "by name"),
        (lambda: ut.budget(x, {"a": x, "b": x}), "same value"),
        (lambda: ut.budget(x, {"a": x}, dof={"b": 3}), "'b'"),
        (lambda: ut.budget(x, level=95), "between 0 and 1"),
        (lambda: ut.joint([x]).region(names=["z"]), "y1"),
        (lambda: ut.rounded(1, -1), "finite"),
        (lambda: ut.Report(ut.budget(x)).save(tmp_path / "report.doc"), ".html or .xlsx"),
    ]:
        with pytest.raises(ut.UncertaintyError, match=cause):
            call()
