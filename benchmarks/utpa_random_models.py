"""Random awkward models against closed forms and large samples that share no code with the engine.

    OMP_NUM_THREADS=1 python benchmarks/utpa_random_models.py [first seed] [count]

A mean, a standard deviation or an end of the 95 % interval passes if it is within 1 % of the interval's
width, or within the error that the result states for it. A moment that does not exist must be said not to.
A figure that is said not to have converged counts as refused.
"""

import itertools
import math
import sys
from collections import Counter
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

import utpa_sim as ut

LEVELS = np.array([0.025, 0.975])
POINTS = 2**18
VERDICTS = ("within 1 %", "within its error", "refused", "wrong")
Random = np.random.Generator
Terms = list[tuple[Any, dict[int, int]]]  # each term's coefficient, and the powers of its inputs


class Input(NamedTuple):
    value: ut.Uncertain
    at: Callable[[Any], Any]  # the values at evenly spread levels
    moment: Callable[[int], float]  # E[Xᵏ], or infinity if there is none


class Model(NamedTuple):
    """A moment that is None is not checked. `ends` holds the range in which each end is known to lie."""

    value: ut.Uncertain
    mean: float | None
    sd: float | None
    ends: Any


def from_scores(value: ut.Uncertain, at: Callable[[Any], Any], moment: Callable[[int], float]) -> Input:
    return Input(value, lambda levels: at(special.ndtri(levels)), moment)


def shifted_moment(loc: float, scale: float, standard: Callable[[int], float]) -> Callable[[int], float]:
    return lambda k: sum(math.comb(k, j) * loc ** (k - j) * scale**j * standard(j) for j in range(k + 1))


def normal(mean: float, sd: float) -> Input:
    moment = shifted_moment(mean, sd, lambda j: 0 if j % 2 else math.prod(range(1, j, 2)))
    return from_scores(ut.normal(mean, sd), lambda z: mean + sd * z, moment)


def lognormal(mu: float, sigma: float, as_source: bool = True) -> Input:
    value = ut.lognormal(mu, sigma) if as_source else np.exp(ut.normal(mu, sigma))
    return from_scores(
        value, lambda z: np.exp(mu + sigma * z), lambda k: math.exp(k * mu + (k * sigma) ** 2 / 2)
    )


def uniform(low: float, high: float) -> Input:
    def moment(k: int) -> float:
        area = math.log(high / low) if k == -1 else (high ** (k + 1) - low ** (k + 1)) / (k + 1)
        return area / (high - low)

    return Input(ut.uniform(low, high), lambda levels: low + (high - low) * levels, moment)


def student(dof: int, loc: float, scale: float) -> Input:
    def standard(j: int) -> float:
        if j >= dof:
            return math.inf
        return 0 if j % 2 else math.prod(dof * i / (dof - i - 1) for i in range(1, j, 2))

    scores = np.linspace(-6, 6, 6001)
    table = loc + scale * stats.t.ppf(special.ndtr(scores), dof)
    value = ut.student_t(dof, loc, scale)
    return from_scores(value, lambda z: np.interp(z, scores, table), shifted_moment(loc, scale, standard))


def light(rng: Random) -> Input:
    centre, share = rng.uniform(1, 5), 10 ** rng.uniform(-2, -0.1)
    if rng.random() < 0.5:
        return normal(centre, centre * share)
    return uniform(centre * (1 - share), centre * (1 + share))


def heavy(rng: Random) -> Input:
    if rng.random() < 0.5:
        return lognormal(rng.uniform(-1, 1), rng.uniform(0.2, 1.5), rng.random() < 0.7)
    return student(int(rng.integers(3, 10)), rng.uniform(1, 5), 10 ** rng.uniform(-1.5, 0))


def rare(rng: Random) -> Input:
    """A loss that is an atom, or a part of a mixture."""
    chance = 10 ** rng.uniform(-10, -2)
    size = rng.choice([-1, 1]) * chance ** -rng.uniform(0.4, 1.1)
    if rng.random() < 0.5:
        value = ut.discrete([0, size], [1 - chance, chance])
        return Input(value, lambda u: size * (u < chance), lambda k: chance * size**k)
    usual, loss = light(rng), normal(size, abs(size) / 5)
    return Input(
        ut.mixture([usual.value, loss.value], [1 - chance, chance]),
        lambda u: np.where(u < chance, loss.at(u / chance), usual.at((u - chance) / (1 - chance))),
        lambda k: (1 - chance) * usual.moment(k) + chance * loss.moment(k),
    )


def random_terms(rng: Random, count: int) -> Terms:
    terms = []
    for _ in range(rng.integers(1, 5)):
        chosen = rng.choice(count, rng.integers(1, min(count, 3) + 1), replace=False)
        powers = {int(k): 1 + int(rng.random() < 0.2) for k in chosen}
        terms.append((Fraction(int(rng.integers(1, 20)), 10) * (-1 if rng.random() < 0.25 else 1), powers))
    return terms


def polynomial(terms: Terms, values: Any, number: type = float) -> Any:
    total = 0
    for coefficient, powers in terms:
        term = number(coefficient)
        for k, power in powers.items():
            factor = values[k] if abs(power) == 1 else values[k] ** abs(power)
            term = term * factor if power > 0 else term / factor
        total = total + term
    return total


def exact_moments(terms: Terms, inputs: list[Input]) -> tuple[float, float]:
    def expectation(*factors: tuple[Any, dict[int, int]]) -> float:
        powers: Counter[int] = Counter()
        for _, each in factors:
            powers.update(each)
        moments = [inputs[k].moment(power) for k, power in powers.items()]
        return math.prod(moments) * math.prod(float(coefficient) for coefficient, _ in factors)

    mean = sum(map(expectation, terms))
    square = sum(expectation(*pair) for pair in itertools.product(terms, repeat=2))
    is_finite = math.isfinite(square)
    return mean if math.isfinite(mean) else math.nan, math.sqrt(square - mean**2) if is_finite else math.inf


def sobol_values(rng: Random, inputs: list[Input], count: int = POINTS) -> list[Any]:
    levels = stats.qmc.Sobol(len(inputs), rng=rng).random(count).T + 2.0**-31
    return [each.at(row) for each, row in zip(inputs, levels, strict=True)]


def sampled_ends(samples: Any, standard_errors: float = 1.5) -> Any:
    """Sobol points do better than the random ones that these standard errors are for."""
    slack = standard_errors * math.sqrt(LEVELS.prod() / len(samples))
    return np.quantile(samples, LEVELS[:, None] + [-slack, slack])


def polynomial_model(rng: Random, terms: Terms, inputs: list[Input]) -> Model:
    value = polynomial(terms, [each.value for each in inputs])
    return Model(
        value, *exact_moments(terms, inputs), sampled_ends(polynomial(terms, sobol_values(rng, inputs)))
    )


def heavy_tails(rng: Random) -> Model:
    inputs = [heavy(rng) if k == 0 or rng.random() < 0.5 else light(rng) for k in range(rng.integers(2, 7))]
    return polynomial_model(rng, random_terms(rng, len(inputs)), inputs)


def rare_atoms(rng: Random) -> Model:
    inputs = [light(rng) for _ in range(rng.integers(1, 5))]
    terms, count = random_terms(rng, len(inputs)), len(inputs)
    for k in range(count, count + rng.integers(1, 4)):
        inputs.append(rare(rng))
        terms += [(1, {k: 1, int(rng.integers(count)): 1}) for _ in range(rng.integers(1, 3))]
    return polynomial_model(rng, terms, inputs)


def decimals(rng: Random) -> Model:
    """A polynomial plus a step at one of its own values, which a rounding error would misplace."""
    atoms = [
        [Fraction(int(k), 10) for k in rng.choice(12, 3, replace=False)] for _ in range(rng.integers(2, 6))
    ]
    terms = random_terms(rng, len(atoms)) + [(1, {k: 1}) for k in range(len(atoms))]
    outcomes = [polynomial(terms, each, Fraction) for each in itertools.product(*atoms)]
    threshold = outcomes[rng.integers(len(outcomes))]
    exact = np.array([float(each + 100 * (each > threshold)) for each in outcomes])
    value = polynomial(terms, [ut.discrete([*map(float, each)]) for each in atoms])
    ends = np.quantile(exact, LEVELS[:, None] + [0, 0], method="inverted_cdf")
    return Model(value + 100 * (value > float(threshold)), exact.mean(), exact.std(), ends)


def poles(rng: Random) -> Model:
    """The divisor crosses zero, is four readings, nearly touches zero, or is log-normal."""
    inputs = [light(rng) for _ in range(rng.integers(1, 4))]
    terms, kind = random_terms(rng, len(inputs)), rng.integers(4)
    terms[0][1][len(inputs)] = -1
    if kind == 0:
        divisor = normal(rng.uniform(0, 3.5), 1)._replace(moment=lambda k: math.inf)
    elif kind == 1:
        divisor = student(3, 10, 10 ** rng.uniform(-2, -0.5))._replace(moment=lambda k: math.inf)
    else:
        divisor = uniform(10 ** rng.uniform(-6, -1), 1) if kind == 2 else lognormal(0, rng.uniform(0.5, 2.5))
    model = polynomial_model(rng, terms, [*inputs, divisor])
    return model._replace(mean=None) if kind == 1 else model  # so distant a pole leaves the mean as it is


def long_chains(rng: Random) -> Model:
    """x ← x · growth + deposit. A pure product of log-normals has exact quantiles."""
    steps = int(10 ** rng.uniform(1, 2.3))
    sigma, kind = rng.uniform(0.5, 3) / math.sqrt(steps), rng.integers(3)
    deposit = rng.uniform(0, 0.1) if kind == 2 else 0.0
    value, mean, square, samples = ut.constant(1), 1.0, 1.0, np.ones(POINTS)
    for _ in range(steps):
        growth = normal(1, sigma / 2) if kind == 1 else lognormal(0, sigma)
        value, grown = value * growth.value + deposit, mean * growth.moment(1)
        mean, square = grown + deposit, square * growth.moment(2) + 2 * grown * deposit + deposit**2
        if kind:
            scores = sigma * rng.standard_normal(POINTS)
            samples = samples * (1 + scores / 2 if kind == 1 else np.exp(scores)) + deposit
    exact = np.exp(sigma * math.sqrt(steps) * special.ndtri(LEVELS[:, None] + [0, 0]))
    return Model(value, mean, math.sqrt(square - mean**2), sampled_ends(samples, 3.5) if kind else exact)


def conditions(rng: Random) -> Model:
    inputs = [light(rng) for _ in range(rng.integers(1, 6))]
    terms, tested = random_terms(rng, len(inputs)), random_terms(rng, len(inputs))
    values, samples = [each.value for each in inputs], sobol_values(rng, inputs, 4 * POINTS)
    threshold = float(np.quantile(polynomial(tested, samples), 1 - 10 ** rng.uniform(-1.5, -0.1)))
    kept = polynomial(terms, samples)[polynomial(tested, samples) > threshold]
    if not len(kept):  # The tested terms cancelled.
        return conditions(rng)
    value = polynomial(terms, values).given(polynomial(tested, values) > threshold)
    return Model(value, kept.mean(), kept.std(), sampled_ends(kept))


FAMILIES = (heavy_tails, rare_atoms, decimals, poles, long_chains, conditions)


def check(seed: int, r: int | None = None) -> tuple[str, str]:
    """The verdict on one model's worst figure, and the figures that are not within 1 % of the width."""
    model = FAMILIES[seed % len(FAMILIES)](np.random.default_rng(seed))
    try:
        result = ut.evaluate(model.value, r, warn=False)
    except ut.UncertaintyError as error:
        return "refused", str(error)
    figures = {
        "mean": (ut.Distribution.mean, [model.mean] * 2),
        "sd": (ut.Distribution.std, [model.sd] * 2),
        "lower end": (lambda d: d.interval()[0], model.ends[0]),
        "upper end": (lambda d: d.interval()[1], model.ends[1]),
    }
    verdict, notes = "within 1 %", []
    for name, (figure, (least, most)) in figures.items():
        found = figure(result)
        if least is None or str(found) == str(least):  # as when both are NaN
            continue
        miss = abs(found - np.clip(found, least, most)) if math.isfinite(found + least) else math.inf
        if miss > 0.01 * np.ptp(model.ends.mean(axis=1)) + 1e-12 * max(abs(found), 1) or miss == math.inf:
            stated = result.error_of(figure)
            own = "wrong" if not miss <= stated else "refused" if stated == math.inf else "within its error"
            verdict = max(verdict, own, key=VERDICTS.index)
            notes.append(f"{name} {found:.6g} ± {stated:.2g} for {least:.6g}")
    return verdict, "; ".join(notes)


def main(first: int = 400_000, count: int = 2000) -> None:
    ut.warm_up()
    tally: Counter[tuple[str, str]] = Counter()
    for seed in range(first, first + count):
        family, (verdict, notes) = FAMILIES[seed % len(FAMILIES)].__name__, check(seed)
        tally[family, verdict] += 1
        if notes:
            print(f"seed {seed}, {family}, {verdict}: {notes}", flush=True)
    print(f"\n| models | {' | '.join(VERDICTS)} |\n" + "| --- " * 5 + "|")
    for family in (each.__name__ for each in FAMILIES):
        print(f"| {family.replace('_', ' ')} | {' | '.join(str(tally[family, each]) for each in VERDICTS)} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
