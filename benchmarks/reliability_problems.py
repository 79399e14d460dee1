"""Reliability problems with known probabilities. Each fails where its limit state is negative.

PUBLISHED are those of otbenchmark 0.2.1 (https://github.com/openturns/otbenchmark), with its reference
values, some of which were found by sampling. Where a closed form or a one-dimensional integral exists, as for
all of RARE and `seeded`, that is the reference instead.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import integrate, optimize, special, stats

import utpa_sim as ut

ROOT_2 = math.sqrt(2)


class Problem(NamedTuple):
    inputs: list[tuple]  # a family and its parameters
    limit_state: Callable  # takes uncertain values, arrays or floats
    probability: float

    def sources(self):
        return [FAMILIES[family](*parameters) for family, *parameters in self.inputs]

    def event(self):
        return self.limit_state(*self.sources()) < 0


def lognormal(mean, sd):
    variance = math.log1p((sd / mean) ** 2)
    return "lognormal", math.log(mean) - variance / 2, math.sqrt(variance)


def gumbel(mean, sd):
    scale = sd * math.sqrt(6) / math.pi
    return "gumbel", mean - np.euler_gamma * scale, scale


def normals(*pairs):
    return [("normal", *pair) for pair in pairs]


def standard(count):
    return normals(*[(0, 1)] * count)


def least(*values):
    return reduce(np.minimum, values)


def greatest(*values):
    return reduce(np.maximum, values)


FAMILIES = {
    "normal": ut.normal,
    "lognormal": ut.lognormal,
    "uniform": ut.uniform,
    "exponential": ut.exponential,
    "poisson": lambda mean: ut.from_scipy(stats.poisson(mean)),
    "gumbel": lambda loc, scale: ut.from_scipy(stats.gumbel_r(loc, scale)),
}


def over_a_normal(function):
    """The mean of a function of one standard normal."""

    def weighted(z):
        return function(z) * math.exp(-z * z / 2) / math.sqrt(2 * math.pi)

    return integrate.quad(weighted, -12, 12, epsabs=0, epsrel=1e-7, limit=200, points=range(-8, 9))[0]


def four_branches(a, b):
    bowl = 3 + 0.1 * (a - b) ** 2
    return least(bowl - (a + b) / ROOT_2, bowl + (a + b) / ROOT_2, a - b + 7 / ROOT_2, b - a + 7 / ROOT_2)


def rp38(a, b, c, d, e, f, g):
    ratio = (d**2 - 4 * e * f * g**2 + d * (f + 4 * e + 2 * f * g)) / (d * e * (d + f + 2 * f * g))
    return 15.59e4 - a * b**3 / (2 * c**3) * ratio


def rp55(a, b):
    bowl, gap = 0.2 + 0.6 * (a - b) ** 4, 5 / ROOT_2 - 2.2
    return least(bowl - (a - b) / ROOT_2, bowl + (a - b) / ROOT_2, gap + a - b, gap + b - a)


def rp91(a, b, c, d, e):
    first = 0.847 + 0.96 * b + 0.986 * c - 0.216 * d + 0.077 * b**2 + 0.11 * c**2 + 7 / 378 * d**2
    first = first - c * b - 0.106 * b * d - 0.11 * c * d
    return least(first, 84000 * a / np.sqrt(c**2 + d**2 - c * d + 3 * e**2) - 1, 84000 * a / abs(d) - 1)


def rp110(a, b):
    return least(np.where(a <= 3.5, 0.85 - 0.1 * a, 4 - a), np.where(b <= 2, 2.3 - b, 0.5 - 0.1 * b))


PUBLISHED = {
    "RP14": Problem(
        [("uniform", 70, 80), ("normal", 39, 0.1), gumbel(1500, 350), *normals((400, 0.1), (250000, 35000))],
        lambda a, b, c, d, e: a - 32 / (math.pi * b**3) * np.sqrt(c**2 * d**2 / 16 + e**2),
        7.7285e-4,
    ),
    "RP22": Problem(standard(2), lambda a, b: 2.5 - (a + b) / ROOT_2 + 0.1 * (a - b) ** 2, 4.20731e-3),
    "RP24": Problem(
        normals((10, 3), (10, 3)), lambda a, b: 2.5 - 0.2357 * (a - b) + 0.00463 * (a + b - 20) ** 4, 2.86e-3
    ),
    "RP25": Problem(standard(2), lambda a, b: greatest(a**2 - 8 * b + 16, b - 16 * a + 32), 4.14857e-5),
    "RP28": Problem(
        normals((78064, 11710), (0.0104, 0.00156)),
        lambda a, b: a * b - 146.14,
        over_a_normal(
            lambda z: stats.norm(0.0104, 0.00156).cdf(146.14 / (78064 + 11710 * z)) if z > -6.66 else 1
        ),
    ),
    "RP31": Problem(standard(2), lambda a, b: 2 - b + 256 * a**4, 3.22668e-3),
    "RP33": Problem(standard(3), lambda a, b, c: least(3 * math.sqrt(3) - a - b - c, 3 - c), 2.57e-3),
    "RP35": Problem(
        standard(2), lambda a, b: least(2 - b + np.exp(-0.1 * a**2) + (0.2 * a) ** 4, 4.5 - a * b), 3.47895e-3
    ),
    "RP38": Problem(normals(*[(m, m / 10) for m in (350, 50.8, 3.81, 173, 9.38, 33.1, 0.036)]), rp38, 8.1e-3),
    "RP53": Problem(
        normals((1.5, 1), (2.5, 1)), lambda a, b: np.sin(2.5 * a) + 2 - (a * a + 4) * (b - 1) / 20, 3.13e-2
    ),
    "RP54": Problem([("exponential", 1)] * 20, lambda *x: sum(x) - 8.951, stats.gamma(20).cdf(8.951)),
    "RP55": Problem([("uniform", -1, 1)] * 2, rp55, 0.560014),
    "RP57": Problem(
        standard(2),
        lambda a, b: least(greatest(b**3 - a**2 + 3, 2 - a - 8 * b), (a + 3) ** 2 + (b + 3) ** 2 - 4),
        2.84e-2,
    ),
    "RP63": Problem(
        standard(100),
        lambda a, *rest: 0.1 * sum(x**2 for x in rest) - 4.5 - a,
        stats.chi2(99).expect(lambda q: special.ndtr(4.5 - 0.1 * q), lb=20, ub=200),
    ),
    "RP75": Problem(standard(2), lambda a, b: 3 - a * b, 9.8193e-3),
    "RP77": Problem(
        normals((10, 0.5), (0, 1), (4, 1)),
        lambda a, b, c: np.where(c <= 5, a - b - c, c - b),
        over_a_normal(lambda z: special.ndtr((z - 6) / math.sqrt(1.25) if z <= 1 else -4 - z)),
    ),
    "RP89": Problem(
        standard(2),
        lambda a, b: least(8 - a**2 - b, 6 - a / 5 - b),
        over_a_normal(lambda z: special.ndtr(-min(8 - z**2, 6 - z / 5))),
    ),
    "RP91": Problem(normals((0.07433, 0.005), (0.1, 0.01), (13, 60), (4751, 48), (-684, 11)), rp91, 6.97e-4),
    "RP107": Problem(standard(10), lambda *x: 5 * math.sqrt(10) - sum(x), special.ndtr(-5)),
    "RP110": Problem(standard(2), rp110, 1 - special.ndtr(4) * special.ndtr(5)),
    "RP111": Problem(
        standard(2), lambda a, b: 12.5 - abs(a * b), over_a_normal(lambda z: 2 * special.ndtr(-12.5 / abs(z)))
    ),
    "four branches": Problem(standard(2), four_branches, 2.2228e-3),
}


def series(load, *strengths):
    return least(*(9.2 + strength - load for strength in strengths))


def parallel(load, *strengths):
    return greatest(*(4.0 + strength - load for strength in strengths))


RARE = {
    "paraboloid, 20 inputs": Problem(
        standard(20),
        lambda a, *rest: 5 + 0.05 * sum(x**2 for x in rest) - a,
        stats.chi2(19).expect(lambda q: stats.norm.sf(5 + 0.05 * q), epsabs=0, ub=200),
    ),
    "sphere, 20 inputs": Problem(standard(20), lambda *x: 83 - sum(v**2 for v in x), stats.chi2(20).sf(83)),
    "sum of 20 exponentials": Problem(
        [("exponential", 1)] * 20, lambda *x: 59 - sum(x), stats.gamma(20).sf(59)
    ),
    "product of 20 lognormals": Problem(
        [lognormal(1, 0.2)] * 20,
        lambda *x: 130 - math.prod(x),
        stats.norm(20 * lognormal(1, 0.2)[1], math.sqrt(20) * lognormal(1, 0.2)[2]).sf(math.log(130)),
    ),
    "series of 19 under one load": Problem(
        standard(20), series, over_a_normal(lambda z: -math.expm1(19 * stats.norm.logsf(z - 9.2)))
    ),
    "parallel of 19 under one load": Problem(
        standard(20), parallel, over_a_normal(lambda z: stats.norm.cdf(z - 4.0) ** 19)
    ),
    "40 separate regions": Problem(
        standard(20),
        lambda *x: 6.5 - greatest(*map(abs, x)),
        -math.expm1(20 * math.log1p(-2 * stats.norm.sf(6.5))),
    ),
}


# Each family takes a generator, a number of inputs and the probability that it should have.


def solved(probability_at, target, low, high):
    """The limit at which a family has the target's probability."""
    return optimize.brentq(
        lambda limit: math.log(probability_at(limit) / target + 1e-300), low, high, xtol=1e-9
    )


def rotated(rng, function, count):
    """The same limit state along random axes, so that every input is entangled with every other."""
    rotation = stats.ortho_group.rvs(count, random_state=rng)
    return lambda *x: function(
        *(sum(w * v for w, v in zip(row, x, strict=True)) for row in rotation.tolist())
    )


def paraboloid(rng, count, target):
    curvature = rng.uniform(-0.1, 0.15)
    squares = stats.chi2(count - 1).isf(special.ndtr(scores := np.linspace(-10, 8, 1801)))
    weights = special.softmax(-(scores**2) / 2)
    limit = solved(lambda limit: weights @ special.ndtr(-limit - curvature * squares), target, -20, 30)
    return standard(count), rotated(rng, lambda a, *x: limit + curvature * sum(v**2 for v in x) - a, count)


def under_one_load(rng, count, target, in_series):
    offsets, load = rng.uniform(0, 1, count - 1), rng.uniform(0.3, 1.5)
    scores = np.linspace(-12, 12, 2401)

    def probability_at(limit):
        excess = load * scores[:, None] - limit - offsets
        logs = special.log_ndtr(-excess if in_series else excess).sum(1)
        return special.softmax(-(scores**2) / 2) @ (-np.expm1(logs) if in_series else np.exp(logs))

    limit, units = solved(probability_at, target, -5, 20), 10 ** rng.uniform(-1, 1, count - 1)
    parts = list(zip(units.tolist(), (limit + offsets).tolist(), strict=True))
    join = least if in_series else greatest
    return standard(count), lambda a, *x: join(
        *(unit * (mean + v - load * a) for (unit, mean), v in zip(parts, x, strict=True))
    )


def in_series(rng, count, target):
    return under_one_load(rng, count, target, in_series=True)


def in_parallel(rng, count, target):
    return under_one_load(rng, count, target, in_series=False)


def separate_regions(rng, count, target):
    sides = int(rng.integers(1, count + 1))
    limit = -special.ndtri(-math.expm1(math.log1p(-target) / sides) / 2)
    return standard(count), rotated(rng, lambda *x: limit - greatest(*map(abs, x[:sides])), count)


def sum_of_exponentials(rng, count, target):
    sign = float(rng.choice([-1, 1]))
    limit = stats.gamma(count).ppf(target) if sign > 0 else stats.gamma(count).isf(target)
    return [("exponential", 1)] * count, lambda *x: sign * (sum(x) - limit)


def product_of_lognormals(rng, count, target):
    sigmas = rng.uniform(0.05, 0.5, count)
    limit = math.exp(-special.ndtri(target) * np.linalg.norm(sigmas))
    return [("lognormal", 0, sigma) for sigma in sigmas], lambda *x: limit - math.prod(x)


def ball(rng, count, target):
    """Inside or outside a sphere that is off centre."""
    distance, sign = rng.uniform(0.5, 5), float(rng.choice([-1, 1]))
    law = stats.ncx2(count, distance**2)
    limit, centre = law.ppf(target) if sign > 0 else law.isf(target), distance / math.sqrt(count)
    return standard(count), lambda *x: sign * (sum((v - centre) ** 2 for v in x) - limit)


def thin_shell(rng, count, target):
    tail = max(10 ** rng.uniform(-3, -0.5), 10 * target)
    low, high = stats.chi2(count).isf([tail + target, tail])
    return standard(count), lambda *x: abs(sum(v**2 for v in x) - (low + high) / 2) - (high - low) / 2


def heavy_ratio(rng, count, target):
    """Student's t."""
    limit = stats.t(count - 1).isf(target)
    return standard(count), lambda a, *x: limit - a / np.sqrt(sum(v**2 for v in x) / (count - 1))


def counts_and_noise(rng, count, target):
    mean, totals = rng.uniform(0.5, 3), np.arange(400)
    masses = stats.poisson(mean * (count - 1)).pmf(totals)
    limit = solved(lambda limit: masses @ special.ndtr(totals - limit), target, 0, 300)
    return standard(1) + [("poisson", mean)] * (count - 1), lambda *x: limit - sum(x)


SEEDED_FAMILIES = (
    paraboloid,
    in_series,
    in_parallel,
    separate_regions,
    sum_of_exponentials,
    product_of_lognormals,
    ball,
    thin_shell,
    heavy_ratio,
    counts_and_noise,
)


def seeded(seed, most_inputs=20):
    """A problem with 2 to 20 inputs and a probability from 1e-9 to 1e-2, and its name."""
    rng, family = np.random.default_rng(seed), SEEDED_FAMILIES[seed % len(SEEDED_FAMILIES)]
    count, target = int(rng.integers(2, most_inputs + 1)), 10 ** rng.uniform(-9, -2)
    name = f"{family.__name__.replace('_', ' ')}, {count} inputs, {target:.0e}"
    return name, Problem(*family(rng, count, target), target)
