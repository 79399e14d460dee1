"""Values, results, fits and reports as a notebook shows them."""

import io
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from matplotlib.figure import Figure
from pytest import approx
from scipy import stats

import utpa_sim as ut


def new_axes():
    return Figure().subplots()


@pytest.fixture(scope="module")
def fit():
    x = np.geomspace(0.01, 100, 9)
    y = 3 * x * (1 + 0.02 * np.cos(7 * np.arange(9)))
    return ut.curve_fit(lambda x, a, b: a + b * x, x, y, sigma=0.02 * y, names=["<blank>", "slope"])


def test_values_show_as_rounded_numbers():
    x = ut.normal()
    assert repr(x * x) == "Uncertain(1.0 ± 1.4)"
    assert repr(np.exp(3 * x)) == "Uncertain(median 1.0, 95 % in [0.0028, 360])"
    assert "undefined=0.16" in repr(np.log(x + 1))
    assert repr(x + np.arange(100)) == "Uncertain([0.0 ± 1.0; 1.0 ± 1.0; …; 98.0 ± 1.0; 99.0 ± 1.0])"
    assert repr(ut.root(lambda t: 2 * t - x, -9, 9)) == "Uncertain(0.00 ± 0.50)"
    assert "1.0 ± 1.4" in (shown := (x * x)._repr_html_()) and "<svg" in shown


def test_formats():
    value = ut.normal(12.3456, 0.0789)
    for each in value, ut.evaluate(value):
        assert [f"{each:.2f}", f"{each:.1u}"] == ["12.35 ± 0.08"] * 2
        assert f"{each:+.1e}" == "+1.2e+01 ± 7.9e-02" and f"{each}" == str(each)


def test_showing_never_calls_a_users_function():
    calls = []

    def model(v):
        calls.append(1)
        return 2 * v

    y = ut.apply(model, ut.normal())
    values = [y, y + np.arange(3), ut.root(lambda t: ut.apply(model, t) - ut.normal(), -9, 9)]
    calls.clear()
    assert all("±" not in repr(value) + value._repr_html_() for value in values)
    with pytest.raises(ut.UnsupportedError, match="evaluate"):
        f"{y:.2f}"
    assert not calls


@pytest.mark.slow
def test_showing_and_plain_formulas_import_nothing_slow():
    code = (
        "import sys, utpa_sim as ut; from utpa_sim.formula import Calculation\n"
        "Calculation('a * b', {'a': '1 ± 2', 'b': '1 to 3'}).uncertain()._repr_html_()\n"
        "print(*{'matplotlib', 'pint', 'pandas', 'scipy.optimize', 'scipy.stats'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip() == b""


def test_a_plot_draws_the_density_and_takes_a_log_axis_for_decades():
    heights, edges, _ = ut.normal(5, 2).plot(new_axes()).patches[0].get_data()
    assert heights == approx(stats.norm(5, 2).pdf((edges[1:] + edges[:-1]) / 2), abs=1e-3)
    axes = ut.evaluate(ut.lognormal(0, 3)).plot(new_axes(), name="dose")
    heights, edges, _ = axes.patches[0].get_data()
    assert (axes.get_xscale(), axes.get_xlabel()) == ("log", "dose")
    assert heights == approx(
        stats.norm(0, 3 / np.log(10)).pdf(np.log10(edges[1:] * edges[:-1]) / 2), abs=1e-3
    )
    stems = ut.discrete([1, 5], [1, 3]).plot(new_axes()).collections[0].get_segments()
    assert [stem[1].tolist() for stem in stems] == [[1, 0.25], [5, 0.75]]


def test_a_fit_shows_its_band_residuals_and_table(fit):
    curve, residuals = fit.plot(new_axes()).figure.axes
    assert (curve.get_xscale(), curve.get_yscale()) == ("log", "log")
    assert curve.collections[0].get_paths()[0].vertices[:, 1].max() == approx(fit.band(100)[1])
    assert list(residuals.lines[0].get_ydata()) == approx(fit.residuals)
    assert f"{fit.parameters[1]:.1f}" == "3.0 ± 0.0, dof=7"
    assert "&lt;blank&gt;" in fit._repr_html_()
    assert repr(fit.parameters[1]) == f"Uncertain({ut.rounded(fit.values[1], fit.standard_errors[1])}, dof=7)"


@pytest.mark.slow
def test_a_report_holds_the_fit_and_brings_no_style_into_a_notebook(fit):
    budget = ut.budget(fit.invert([3.0, 3.04]), r=32)
    report = ut.Report(budget, fit=fit)
    for shown in budget._repr_html_(), report._repr_html_():
        assert "<td>reading</td>" in shown and "<style" not in shown and "<blank>" not in shown
    assert "data:image/png" in report.html() and "Standards" in str(ut.Report(fit=fit))
    cells = [cell for row in openpyxl.load_workbook(io.BytesIO(report.xlsx())).active.values for cell in row]
    assert approx(fit.values[1], rel=1e-12) in cells


def test_an_array_shows_as_a_table_and_draws_a_fan():
    times = pd.Index(np.linspace(0, 8, 30), name="day")
    growth = ut.evaluate(np.exp(ut.normal(1, 0.1) * pd.Series(times, times)))
    axes = growth.plot(ax=new_axes())
    assert (axes.get_yscale(), axes.get_xlabel(), len(axes.collections)) == ("log", "day", 3)
    assert axes.collections[0].get_paths()[0].vertices[:, 1].max() == approx(np.exp(8 * 1.196), rel=0.01)
    assert growth._repr_html_().count("<tr>") == 12

    samples = ut.evaluate(ut.normal(pd.Series([1.0, np.nan, 3.0], ["<a>", "b", "c"]), 0.25))
    assert f"{samples:.2f}" == "[1.00 ± 0.25, nan ± nan, 3.00 ± 0.25]"
    assert all(text in samples._repr_html_() for text in ("&lt;a&gt;", "missing", "[2.51, 3.49]"))
    assert "missing" in samples[1]._repr_html_()
    bars = samples.plot(ax=new_axes()).collections[0].get_segments()
    assert bars[0][:, 1] == approx([0.51, 1.49], abs=0.01)
