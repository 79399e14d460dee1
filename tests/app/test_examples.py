"""The examples of the calculator and of the Gaussian process page show what their lessons say."""

import runpy
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import utpa_sim as ut
from uncertainty_lab.calculator.examples import MODELS
from uncertainty_lab.gp.examples import STUDIES
from utpa_sim.formula import Calculation, first_order
from utpa_sim.studies.compare import nodes_to_judge, run_method
from utpa_sim.studies.kernels import joined, terms_of

PAPER = STUDIES["paper"]()


def run_script(text, tmp_path):
    path = tmp_path / "script.py"
    path.write_text(text, encoding="utf-8")
    return runpy.run_path(str(path))["distribution"]


def preset(name):
    model = MODELS[name]
    return Calculation(model.formula, model.inputs, model.correlations_by_pair)


# JCGM 101:2008, section 9, recomputed: mean, sd, interval, and whether that is the shortest one.
REFERENCE = {
    "resistors": (0.651056, 0.134701, (0.41328, 0.88384), False),
    "sum": (0, 2, (-3.8794, 3.8794), False),
    "sum-dominant": (0, 10.149, (-17.015, 17.015), False),
    "mass": (1.2340, 0.07548, (1.0845, 1.3836), False),
    "loss": (50, 50, (0, 149.8), True),
    "loss-correlated": (150, 120.52, (12.6, 397.4), True),
    "gauge-block": (838, 35.8, (744.4, 931.5), False),
}


@pytest.mark.parametrize("name", REFERENCE)
def test_presets_give_the_reference_values_and_their_scripts_agree(name, tmp_path):
    mean, sd, ends, shortest = REFERENCE[name]
    result = ut.evaluate(preset(name).uncertain(), 512)
    interval = (result.shortest_interval if shortest else result.interval)(MODELS[name].level)
    assert result.mean() == pytest.approx(mean, abs=0.002 * sd)
    assert result.std() == pytest.approx(sd, rel=0.003)
    assert interval == pytest.approx(ends, abs=0.02 * sd)
    assert ut.wasserstein(run_script(preset(name).script(512), tmp_path), result) < 1e-9 * sd


def test_first_order_misses_what_the_lessons_say():
    assert first_order(preset("mass"))[:2] == pytest.approx((1.234, 0.0539), abs=5e-5)
    assert first_order(preset("loss"))[:2] == (0, 0)


def test_presets_teach_what_they_say():
    straight, step = STUDIES["straight"](), STUDIES["step"]()
    truth = straight.propagate("quadrature")
    assert run_method(straight, "moment_matching", truth).error < 0.03 * truth.std()
    truth = step.propagate("quadrature")
    assert truth.pdf(step.propagate("moment_matching").median()) < 0.05 * truth.pdf(truth.modes()).min()
    assert STUDIES["extrapolation"]().share_outside_data(0) == pytest.approx(stats.norm.sf(8, 9, 1.5), 0.01)
    assert len(STUDIES["co2"]().propagate(r=256).modes()) >= 2


@pytest.mark.slow
@pytest.mark.parametrize("name", ["co2", "nile", "concrete"])
def test_stored_settings_are_a_peak_of_the_likelihood(name):
    study = STUDIES[name]()
    ((_, first), *rest), best = terms_of(study.kernel), study.model.log_marginal_likelihood()
    for factor in (0.8, 1.25):
        term = replace(first, lengthscale=np.multiply(first.lengthscale, factor))
        for other in (
            replace(study, kernel=joined([("+", term), *rest])),
            replace(study, noise_variance=factor * study.noise_variance),
        ):
            assert other.model.log_marginal_likelihood() < best


def test_the_quick_truth_is_well_within_the_error_that_it_judges():
    study = STUDIES["co2"]()
    quick = study.propagate("quadrature", n=nodes_to_judge(study, 128))
    truth = study.propagate("quadrature")
    assert ut.wasserstein(quick, truth) < 0.25 * run_method(study, "utpa", truth, r=128).error


def test_the_paper_preset_is_the_papers_problem():
    truth = PAPER.propagate("quadrature")
    assert (truth.mean(), truth.var()) == pytest.approx((0.0717275, 0.7158727), abs=1e-5)
    assert run_method(PAPER, "moment_matching", truth).error == pytest.approx(0.170, abs=0.001)
