"""Every supported function, with every keyword, gives NumPy's result on plain samples or is refused."""

import contextlib
import functools
import inspect
import itertools
import warnings

import numpy as np
import pandas as pd
import pint
import pytest
from pytest import approx
from scipy import special, stats

import utpa_sim as ut
from utpa_sim.arithmetic.uncertain import ARRAY_FUNCTIONS

# Values to try for each of NumPy's parameters. A parameter that is missing here fails the test.
VALUES = {
    "axis": [0, -1, 1, None, (0, 1), (1, 0), 5],
    "axes": [(1, 0)],
    "dtype": [int, np.float32],
    "out": [np.zeros(()), np.zeros(3), np.zeros((2, 3))],
    "keepdims": [True],
    "initial": [10.0, -10.0],
    "where": [np.array([True, False, True]), False],
    "ddof": [1, 7],
    "ord": [0, 1, -1, 2, -2, 3, np.inf, -np.inf, "fro", "nuc"],
    "weights": [[1, 2, 3], [1, 2], [[1, 2, 3], [4, 5, 6]], [[1, 2, 3]]],
    "order": ["F", "K", "A"],
    "mode": ["wrap", "clip"],
    "decimals": [1, -1],
    "n": [0, 2, -1],
    "period": [0.7],
    "casting": ["unsafe"],
    "kind": ["stable"],
    "shape": [(3, 2), -1, (2, 2, 3)],
    "indices": [[2, 0], 7],
    "repeats": [2, [1, 0, 2]],
    "reps": [2, (2, 1)],
    "shift": [1, (1, 2)],
    "source": [0],
    "destination": [-1],
    "axis1": [1, 0],
    "axis2": [0, 1],
    "offset": [1],
    "xp": [[-1, 0, 1]],
    "fp": [[3, 1, 5]],
    "p": [[1, -2, 3], []],
    "device": ["cpu"],
    "q": [0.3, [0.2, 0.9]],
    "deg": [1],
    "k": [1],
    "dx": [0.5],
    "UPLO": ["U"],
    "method": ["lower"],
    "edge_order": [2],
    "w": [[1, 2, 3]],
    **{name: [0] for name in ("axisa", "axisb", "axisc")},
    "rcond": [1e-9],
    **{name: [True] for name in ("upper", "hermitian", "full", "cov")},
    **{name: [[1, 2, 3]] for name in ("x", "y")},
    **{
        name: [True, False]
        for name in ("copy", "subok", "returned", "stable", "overwrite_input", "equal_nan")
    },
    **{name: [0.3] for name in ("a_min", "min", "left", "rtol", "nan", "posinf", "prepend", "default")},
    **{name: [0.9] for name in ("a_max", "max", "right", "atol", "neginf", "append", "mean", "correction")},
}
OPERANDS = {"a", "b", "x", "y", "m", "A", "arr", "val", "values", "array", "arys"}
SQUARE = (np.linalg.inv, np.linalg.det, np.linalg.eigvalsh, np.linalg.cholesky, np.linalg.matrix_power)
# Where the operands are not simply the first parameters.
CALLS = {
    np.where: lambda v: (v > 0, v, -2 * v),
    np.select: lambda v: ([v > 0.5, v > 0], [v, 2 * v]),
    np.linalg.solve: lambda v: (np.eye(len(v)) + 0.3, v),
    np.polyval: lambda v: ([1, -2, 3], v),
    **dict.fromkeys(SQUARE, lambda v: (np.outer(v, v)[:3, :3] + np.eye(3),)),
    **dict.fromkeys((np.convolve, np.correlate, np.tensordot, np.polyfit), lambda v: (v, v[::-1])),
    np.gradient: lambda v: (v,),
    np.diag: lambda v: (v,),
    np.dot: lambda v: (v, v.T),
    np.isclose: lambda v: (v, v[::-1]),
    **dict.fromkeys(
        (np.stack, np.concatenate, np.hstack, np.vstack, np.column_stack), lambda v: ([v, 2 * v],)
    ),
}


def uncertain_arrays():
    """A vector and a matrix, each as separate sources and as one array-valued operation, with three draws."""
    for shape in ((3,), (2, 3)):
        offsets = np.arange(np.prod(shape)).reshape(shape) / 3 - 0.7
        for value in (ut.normal(offsets, 1), np.sin(ut.uniform(0, 9) * offsets) + 0.1):
            yield value, ut.sample(value, 3)


ARRAYS = list(uncertain_arrays())


def agrees(call):
    """The number of arrays that `call` accepts. It gives NumPy's result on each of them."""
    accepted = 0
    for value, _ in ARRAYS:
        try:
            result = ut.array(call(value))
        except (TypeError, ValueError, IndexError):
            continue
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            try:
                rows = ut.sample(np.concatenate([value.ravel(), result.ravel()]), 3)
            except ut.UncertaintyError:
                continue
            expected = [call(draw.reshape(value.shape).copy()) for draw in rows[: value.size].T]
        assert result.shape == np.shape(expected[0])
        assert approx(np.array(expected, float).reshape(3, -1), nan_ok=True) == rows[value.size :].T
        accepted += 1
    return accepted


@pytest.mark.slow
@pytest.mark.parametrize("function", ARRAY_FUNCTIONS, ids=lambda function: function.__name__)
def test_a_function_with_any_two_keywords(function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.kind != p.VAR_KEYWORD]
    operands = CALLS.get(function) or (lambda v: [v for p in parameters if p.name in OPERANDS])
    rest = [p for p in parameters[len(operands(np.ones(3))) :] if p.kind != p.VAR_POSITIONAL]
    required = [p.name for p in rest if p.default is p.empty]
    optional = [p.name for p in rest if p.default is not p.empty]
    if function is np.clip:  # NumPy wants both bounds or neither
        required, optional = ["a_min", "a_max"], ["out"]
    accepted = 0
    for extra in itertools.chain(*(itertools.combinations(optional, count) for count in range(3))):
        names = [*required, *extra]
        for values in itertools.product(*(VALUES[name] for name in names)):
            options = dict(zip(names, values, strict=True))
            accepted += agrees(lambda v, options=options: function(*operands(v), **options))
    assert accepted


NUMPY_UFUNCS = {value for value in vars(np).values() if isinstance(value, np.ufunc)}
BITWISE = {np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert}


@pytest.mark.slow
@pytest.mark.parametrize("ufunc", sorted(NUMPY_UFUNCS, key=str), ids=lambda ufunc: ufunc.__name__)
def test_a_ufunc_with_each_method_and_keyword(ufunc):
    def operands(v):
        both = (v, v[::-1] + 0.5)[: ufunc.nin]
        return [side > 0 for side in both] if ufunc in BITWISE else both

    agrees(lambda v: ufunc(*operands(v)))
    for name in ("dtype", "where", "out", "casting", "order"):
        assert not agrees(lambda v, name=name: ufunc(*operands(v), **{name: VALUES[name][0]}))
    if ufunc.signature:  # NumPy itself has no methods for these
        return
    for method in ("reduce", "accumulate", "outer"):
        agrees(lambda v, method=method: getattr(ufunc, method)(v))
    for names in itertools.combinations(("axis", "keepdims", "initial", "where", "dtype"), 2):
        for values in itertools.product(*(VALUES[name] for name in names)):
            agrees(functools.partial(ufunc.reduce, **dict(zip(names, values, strict=True))))


def test_scipys_ufuncs():
    checked = 0
    v = ut.uniform(0.1, 0.9, size=3)
    for ufunc in {value for value in vars(special).values() if isinstance(value, np.ufunc) and value.nin < 4}:
        with contextlib.suppress(ut.UnsupportedError), warnings.catch_warnings(action="ignore"):
            *draws, result = ut.sample([*v, ufunc(*v[: ufunc.nin])], 2)
            assert result == approx(ufunc(*draws[: ufunc.nin]), nan_ok=True)
            checked += 1
    assert checked > 150


def test_the_reported_keywords():
    v, z = ut.normal([1, 2], 0.1), ut.normal()
    assert ut.evaluate(np.add.reduce(v, initial=10), 64).mean() == approx(13)
    assert ut.evaluate(np.add.reduce(v, where=[False, True]), 64).mean() == approx(2)
    assert ut.evaluate(np.linalg.norm(ut.normal([[1, 2], [3, 4]], 0.01), 1, (0, 1)), 64).mean() == approx(6)
    assert ut.probability(np.isclose(z, np.inf)) == 0
    assert ut.probability(np.isclose(np.where(z > 0, np.inf, 0), np.inf)) == approx(0.5)


def test_bitwise_operators_refuse_numbers():
    with pytest.raises(ut.UncertaintyError, match="bits"):
        ut.evaluate(ut.discrete(range(1, 7)) & 1)
    assert ut.probability(ut.discrete([0, 1]) & (ut.normal() > 0) & True) == approx(0.25)


def test_later_changes_to_an_array_do_not_reach_an_expression():
    x, ys, index = ut.uniform(), np.array([0.0, 1.0]), [1, 0]
    values = [np.interp(x, [0, 1], ys), (x * ys)[index][0], np.polyval(ys[::-1], x), ys @ (x * np.ones(2))]
    ys *= 10
    index.reverse()
    assert [d.mean() for d in ut.evaluate(values, 64)] == approx([0.5] * 4)


@pytest.mark.parametrize(
    ("frozen", "mean"),
    [
        (stats.truncate(stats.Normal(), 0, 2), 0.72279),
        (stats.exp(stats.Normal()), np.exp(0.5)),
        (stats.abs(stats.Normal()), np.sqrt(2 / np.pi)),
        (stats.Mixture([stats.Normal(), stats.Normal(mu=3, sigma=1)]), 1.5),
        (stats.Binomial(n=5, p=0.3), 1.5),
        (stats.poisson(3, loc=0.1), 3.1),
        (stats.binom(5, 0.3, -0.7), 0.8),
        (stats.randint(low=2, high=5, loc=0.1), 3.1),
        (stats.rv_discrete(values=([1, 4], [0.5, 0.5]))(loc=0.1), 2.6),
    ],
)
def test_scipy_distributions_keep_their_meaning(frozen, mean):
    assert ut.evaluate(ut.from_scipy(frozen)).mean() == approx(mean, rel=1e-4)


def test_a_unit_is_never_dropped():
    units, x = pint.UnitRegistry(), ut.normal()
    length = 3 * units.mm
    for misuse in (
        lambda: ut.normal(length, 1),
        lambda: ut.lognormal(length, 1),
        lambda: ut.from_samples([length, 2 * units.s]),
        lambda: ut.joint([length * x, x]),
        lambda: ut.evaluate(ut.apply(lambda v: v * units.mm, x)),
        lambda: ut.apply(lambda v: v * units.mm, x, vectorized=False),
    ):
        with pytest.raises(ut.UncertaintyError, match="unit"):
            misuse()


def test_labels_in_another_order_are_refused():
    means = pd.Series({"a": 1.0, "unit": 2.0})
    cov = pd.DataFrame(np.diag([1.0, 4.0]), means.index, means.index)
    assert ut.normal(means, means).shape == ut.multivariate_normal(means, cov).shape == (2,)
    for misuse in (
        lambda: ut.normal(means, means[::-1]),
        lambda: ut.multivariate_normal(means[::-1], cov),
        lambda: ut.multivariate_normal([1, 2], cov[::-1]),
        lambda: ut.from_samples(means, means[::-1]),
    ):
        with pytest.raises(ut.UncertaintyError, match="labels"):
            misuse()
