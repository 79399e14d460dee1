"""The names that the manual of b2fdc05 gives in prose and tables. Only ever add to this file.

In a call, `_` is passed by position, `x=` by name and `x` either way, and `x=1` has that default.
The default of `fit`'s rank was 32, and follows CHANGELOG.md's upgrade step.
"""

import ast
import importlib
import inspect
import re
from functools import cache, partial

import numpy as np
import pytest
import torch

import lrd
import utpa_sim as ut
from utpa_sim import formula, gp

MODULES = {
    "lrd": """
        Architecture(method=, rank=, members=, reference_variance=)
        LowRankHead(in_channels, out_channels, rank) LowRankGaussian(loc, cov_factor, cov_diag, validate_args)
        LowRankMixture(components, weights, labels=)
        MixtureArchitecture(components=, rank=, labels=, width=, dropout=) Network(_, _, _) Posterior
        UNetArchitecture(method=, rank=, widths=, dropout=, templates=)
        Task(kind, input_shape, output_channels)
        Recipe(_, _, steps=, batch_size=, learning_rate=, augmentation=, exclude_digit=, seed=, schedule=)
        Model.from_parts(_, _, _, _) Prediction.of(_, x, truth) Prediction.save Uncertainty
        LabelUncertainty.of(_, _) Trunk.encode Trunk.decode Posterior.draws Posterior.fit VariationalConv2d.kl
        combine(_, _, _, rank=) example_from(_, _) prepare_digit(_) read_picture(_, value_range=)
        fit(network, inputs, targets, rank='auto', steps=2000, logits=False, channel_axis='auto')
        fit(_, _, folder=None, seed=, progress=, accelerator=, devices=, nodes=)
        fit_laplace(network, inputs, targets)
        fit_swag(network, inputs, targets, every_layer=False) load(name, method=, network=, trunk=)
        load_prediction(_, layout=) shipped_examples(_) plot(_, _, _, samples=)
        predict_dropout(network, x, samples=, rank=, seed=, noise_variance=)
        predict_ensemble(_, x, rank=, seed=, noise_variance=) scheduled_loss(_, _, progress)
        score(prediction, target, shape=, levels=, fair=False, seed=)
        train(_, _, _, layout=, value_range=, accelerator=, devices=, nodes=, workers=, checkpoint_every=)
    """,
    "lrd.exploring": """
        variance_shares(_, _) walk(_, _) pixel_entries(_, _) correlation_factor(_) reveal(_, _, _)
        most_informative_pixel(_, _) with_brightness(_, _) region_mean(_, _, _) interval(_, _)
        suggested_pixels(_, _, _)
    """,
    "lrd.revealing": "",
    "lrd.screen": "",
    "lrd.rendering": "Renderer",
    "lrd.figure": "overview(_)",
    "lrd.reproduction": "read(part, _) claims(_) tables(_)",
    "utpa_sim": """
        normal(mean, sd, size=) uniform(low, high, size=) arcsine(low, high, size=)
        lognormal(mu, sigma, size=) triangular(low, mode, high, size=) laplace(loc, scale, size=)
        exponential(scale, size=) constant(value) student_t(df, loc, scale, size=) discrete(values, weights)
        from_samples(values, weights) mixture(parts, weights) multivariate_normal(mean, cov)
        from_scipy(frozen) from_distribution(_) from_ux(text) from_readings(_)
        from_certificate(value, expanded, k, level=, dof=) from_quantiles(low, high, _, family)
        asymmetric(value, plus, minus) from_rows(table, weights) correlate(values, _)
        root(equation, low, high) array(_) apply(_, _, vectorized=True) independent_copy(_)
        evaluate(_, r=None, warn=True, max_calls=, progress=) probability(event, r=, max_calls=, progress=)
        estimate_probability(event, max_calls=, progress=) design_points(event, _, max_calls=, progress=)
        covariance(_, _) correlation(_, _, r=) monte_carlo(_, n, seed) sobol(_, n, seed) sample(_, n)
        wasserstein(_, _) warm_up() sensitivity(_, inputs) joint(_) rounded(value, uncertainty, digits=2)
        budget(_, _, name='y', level=0.95, dof=None, digits=2, r=None)
        Report(budgets, title, unit, model, inputs, joint, notes) Report.save Uncertain.given
        Distribution.from_ux(text) Probability
    """,
    "utpa_sim.gp": """
        Kernel SquaredExponential(variance, lengthscale) Matern(nu, variance, lengthscale) Constant(variance)
        RationalQuadratic(variance, lengthscale, alpha) Periodic(variance, lengthscale, period)
        Linear(variance, offset, bias) load(path) paper_problem(preset='program') prediction(_, _, noisy=)
        GaussianProcess(kernel, noise_variance=1e-6, mean=None, normalize=False, inducing=None)
        propagate(model, x, method='utpa', r=None, n=None, seed=0, noisy=False, noise_variance=, warn=True)
        share_outside(model, x) split_variance(model, x, noisy=True, noise_variance=)
        next_observation(model, x, candidates=None) invert(model, reading, x=None, noisy=True)
        lagged(_, lags, controls=) forecast(_, _, _, method, r=, n=, noisy=True, controls=, lags=)
    """,
    "utpa_sim.formula": """
        Calculation(_, _) Quantity(_) first_order(_) budget(_) sensitivity(_) joint(_) report(_, unit=)
    """,
    "utpa_sim.tables": """
        read_table(_, header=, skip=, missing=, separator=, decimal=, date_order=, encoding=, sheet=)
    """,
    "utpa_sim.studies": "Observations(_, _) Study.suited_to(_, _) format_kernel(_)",
    "utpa_sim.reproduction": "read(_) claims(_) table(_)",
}
PREDICT = "predict(x, samples=, rank=, seed=, update_diagonal=, expected_weights=, head=, exact=)"
MODEL = f"""
    {PREDICT} task card method to(_) save(_) calibrated(inputs, targets) predict_expected(x) novelty(x)
    with_novelty(inputs, held_out) familiarity.share_below(_)
"""
UNCERTAINTY = """
    joint aleatoric epistemic mean with_rank(_) with_aleatoric(_) interval(level)
    region_interval(region, level) shaped.mean shaped.stddev shaped.sample shaped.directions shaped.cdf
    shaped.quantile shaped.log_prob
"""
DISTRIBUTION = """
    mean() std() var() skewness() kurtosis() moment(_) cdf(t) sf(t) pmf(t) pdf(t) histogram(bins, range)
    ppf(q) isf(q) median() interval(_) shortest_interval(_) support() modes(prominence=)
    rvs(size, random_state) positions masses r is_discrete method error undefined to_ux()
"""
A, B = ut.normal(3, 0.1), ut.normal(1, 0.2)


def predicted(name, method=None, **options):
    example = next(iter(lrd.shipped_examples(name).values()))
    return lrd.load(name, method=method).predict(example.input, samples=2, rank=2, **options)


@cache
def curve():
    x = np.linspace(0, 4, 12)
    return gp.GaussianProcess(gp.SquaredExponential() + gp.Linear(), 0.01).fit(x, np.sqrt(x))


def budget():
    return ut.budget(A * B, {"a": A, "b": B}, r=16)


def joint():
    return ut.joint({"s": A + B, "d": A - B})


# How to get each object, and its members.
OBJECTS = {
    "model": (partial(lrd.load, "mnist-inpainting"), MODEL),
    "mixture model": (partial(lrd.load, "mnist-inpainting", method="mixture"), f"{MODEL} predict_mixture(x)"),
    "photo model": (
        partial(lrd.load, "photo-inpainting"),
        f"{MODEL} predict(x, mask=, max_pixels=) without_trunk() task.input_of(_)",
    ),
    "task": (
        partial(lrd.Task, "colorization", (1, 8, 8), 3),
        """kind input_shape output_channels hidden size predicted_shape select(_) to_image(_)
        input_from(picture) features(x) feature_channels mean_from(raw, features) examples(source)
        example_from(_) baselines(x) errors(residual) style value_range input_pictures(x)""",
    ),
    "uncertainty": (partial(predicted, "mnist-inpainting"), UNCERTAINTY),
    "uncertainty of a photograph": (
        partial(predicted, "photo-colorization", max_pixels=4096),
        f"{UNCERTAINTY} full_size(values) task.truth_from(_)",
    ),
    "uncertainty of labels": (
        lambda: lrd.LabelUncertainty.of(lrd.combine(torch.eye(4)).joint, (2, 2)),
        """labels probability sample_labels(_, seed) sample_areas(region, count, seed)
        area_interval(level, region)""",
    ),
    "gaussian": (
        lambda: lrd.LowRankGaussian(torch.zeros(3), torch.ones(3, 1), torch.ones(3)),
        """loc cov_factor cov_diag batch_shape mean variance stddev size rank log_prob(_, missing=) entropy()
        mahalanobis(_) cdf(_) icdf(_) quantile(levels) __getitem__(_) expand(_) to(_) detach()
        sample(_, generator) rsample(_, generator) truncate(_) independent() directions(_) directions()
        angle_bounds(_) marginal(index) condition(index, values, noise_variance, keep_observed)
        covariance_row(_) correlation_row(_) linear(weights) condition_number()""",
    ),
    "mixture": (
        lambda: predicted("mnist-inpainting", "mixture").mixture,
        """weights log_prob(_, missing=) responsibilities(_) sample(_, _) mean variance cdf(_) quantile(_)
        marginal(_) condition(_, _, keep_observed=) linear(weights) moment_matched(rank=None) heaviest(count)
        alternatives()""",
    ),
    "distribution": (lambda: ut.evaluate(A * B, r=16), f"{DISTRIBUTION} resolved_tails"),
    "probability": (
        lambda: ut.estimate_probability(A > 3.2),
        "value error interval is_bound method undefined calls",
    ),
    "design point": (lambda: ut.design_points(A > 3.2, {"a": A})[0], "values scores distance"),
    "sensitivity": (lambda: ut.sensitivity(A + B, [A, B]), "first total error method"),
    "sensitivity of a formula": (
        lambda: formula.sensitivity(formula.Calculation("a + b", {"a": "0 ± 1", "b": "0 ± 2"})),
        "first total error method groups",
    ),
    "budget": (
        budget,
        """rows value standard_uncertainty correlation dof coverage_factor expanded_uncertainty distribution
        verdict.adequate statement(unit) first_order_statement(unit) distribution_statement(unit)""",
    ),
    "row of a budget": (
        lambda: budget()["a"],
        "value standard_uncertainty dof coefficient contribution first total group",
    ),
    "rounded": (lambda: ut.rounded(9.8123, 0.0234), "concise"),
    "joint": (joint, "mean covariance correlation distributions region(level, names)"),
    "region": (lambda: joint().region(0.9), "centre matrix k contains(_) outline() box"),
    "gaussian process": (
        curve,
        """kernel.left kernel.right noise_variance mean normalize inducing jitter predict(x, noisy=False)
        fit(inputs, targets, target_sd=None, input_sd=None) covariance(x, noisy=False) loo() validate()
        sample_paths(x, count, seed) save(path) log_marginal_likelihood() uncertain_function()
        optimize(fit_noise=True, restarts=3, progress=None)""",
    ),
    "validation": (
        lambda: curve().validate(),
        "residuals coverage(level) rmse r_squared log_density miss_ratio outliers verdict",
    ),
    "split": (lambda: gp.split_variance(curve(), A), "input by_input by_input_total model noise shares"),
    "inversion": (lambda: gp.invert(curve(), ut.normal(1.4, 0.02)), f"{DISTRIBUTION} peaks"),
    "peak": (lambda: gp.invert(curve(), ut.normal(1.4, 0.02)).peaks[0], "position probability interval"),
}
EXCEPTIONS = [
    ("lrd", "LrdError", ValueError),
    ("lrd", "SingularCovarianceError", lrd.LrdError),
    ("lrd", "DataWarning", Warning),
    ("utpa_sim", "UncertaintyError", ValueError),
    ("utpa_sim", "TooLargeError", ut.UncertaintyError),
    ("utpa_sim", "UnsupportedError", ut.UncertaintyError),
    ("utpa_sim", "UndefinedWarning", Warning),
    ("utpa_sim", "TailWarning", Warning),
    ("utpa_sim", "SharedConditionWarning", Warning),
    ("utpa_sim.gp", "ExtrapolationWarning", Warning),
    ("utpa_sim.formula", "FormulaError", ut.UncertaintyError),
    ("utpa_sim.tables", "TableError", ut.UncertaintyError),
]


def check_call(function, arguments):
    signature = inspect.signature(function)
    positional = [argument for argument in arguments if "=" not in argument]
    keywords = dict(argument.split("=") for argument in arguments if "=" in argument)
    bound = signature.bind(*positional, **keywords).arguments
    for name in set(positional) - {"_"}:
        if bound.get(name) != name:
            raise TypeError(f"{name} has another name or place")
    for name, default in keywords.items():
        if default and signature.parameters[name].default != ast.literal_eval(default):
            raise TypeError(f"{name} has another default")


def broken(owner, members):
    """Why each member that is listed cannot be used as listed."""
    faults = []
    for path, call in re.findall(r"([\w.]+)(\(.*?\))?", members):
        try:
            member = owner
            for name in path.split("."):
                member = getattr(member, name)
            if call:
                check_call(member, re.findall(r"[^(), ]+", call))
        except (AttributeError, KeyError, TypeError) as error:
            faults.append(f"{path}{call}: {error}")
    return faults


@pytest.mark.parametrize("module", MODULES)
def test_a_module_has_its_documented_names(module):
    assert broken(importlib.import_module(module), MODULES[module]) == []


@pytest.mark.parametrize("name", OBJECTS)
def test_an_object_has_its_documented_members(name):
    make, members = OBJECTS[name]
    assert broken(make(), members) == []


@pytest.mark.parametrize(("module", "name", "base"), EXCEPTIONS)
def test_an_exception_is_caught_as_documented(module, name, base):
    assert issubclass(getattr(importlib.import_module(module), name), base)


@pytest.mark.parametrize("call", ["lost", "compile()", "compile(flags)", "compile(_, flags=1)", "purge(x=)"])
def test_a_broken_call_is_noticed(call):
    assert broken(re, call)
    assert not broken(re, "compile(pattern, flags=0) compile(_, _) purge() DOTALL")
