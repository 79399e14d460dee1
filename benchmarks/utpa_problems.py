"""The models of the utpa benchmarks, and how they are timed.

Each model is written once, against a small set of sources, so that the engine and the NumPy baselines
run the same formula.
"""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

ROOT_3 = math.sqrt(3)


def sum_of_four(s: Any) -> Any:
    return sum(s.uniform(-ROOT_3, ROOT_3) for _ in range(4))


def sum_with_a_wide_one(s: Any) -> Any:
    return sum(s.uniform(-ROOT_3 * sd, ROOT_3 * sd) for sd in (1, 1, 1, 10))


def mass(s: Any) -> Any:
    buoyancy = (s.uniform(1.1, 1.3) - 1.2) * (1 / s.uniform(7000, 9000) - 1 / s.uniform(7950, 8050))
    return (s.normal(100000, 0.05) + s.normal(1.234, 0.02)) * (1 + buoyancy) - 100000


def loss(s: Any) -> Any:
    return 1e6 * (s.normal(0, 0.005) ** 2 + s.normal(0, 0.005) ** 2)


def correlated_loss(s: Any) -> Any:
    shared = s.normal(0, 0.005)
    return 1e6 * ((0.01 + shared) ** 2 + (0.9 * shared + s.normal(0, 0.005 * math.sqrt(0.19))) ** 2)


def gauge_block(s: Any) -> Any:
    length = s.student_t(18, 50000623, 25)
    reading = length + s.student_t(24, 215, 6) + s.student_t(5, 0, 4) + s.student_t(8, 0, 7)
    d_alpha = s.uniform(0.9e-6, 1.1e-6) * s.uniform(-1, 1)
    d_theta = s.uniform(0.025, 0.075) * s.uniform(-1, 1)
    strain = d_alpha * (s.normal(-0.1, 0.2) + s.arcsine(-0.5, 0.5)) + s.uniform(9.5e-6, 13.5e-6) * d_theta
    return reading - length * strain - 5e7


def resistors(s: Any) -> Any:
    a, b = s.uniform(0.5, 1.5), s.uniform(1.5, 2.5)
    return a * b / (a + b)


def ring(s: Any) -> Any:
    """Six inputs that are all entangled, so that no part can be computed alone."""
    x = [s.uniform(-1, 1) for _ in range(6)]
    return sum(x[k - 1] * x[k] for k in range(6))


def borehole(s: Any) -> Any:
    """The flow of water between two aquifers, in m³ a year (Harper and Gupta)."""
    radius, influence = s.normal(0.1, 0.0161812), s.lognormal(7.71, 1.0056)
    upper, lower = s.uniform(63070, 115600), s.uniform(63.1, 116)  # transmissivities
    head = s.uniform(990, 1110) - s.uniform(700, 820)
    length, conductivity = s.uniform(1120, 1680), s.uniform(9855, 12045)
    log_ratio = np.log(influence / radius)
    resistance = 1 + 2 * length * upper / (log_ratio * radius**2 * conductivity) + upper / lower
    return 2 * math.pi * upper * head / (log_ratio * resistance)


def wing_weight(s: Any) -> Any:
    """Of a light aircraft, in pounds (Forrester, Sóbester and Keane)."""
    area, fuel, aspect = s.uniform(150, 200), s.uniform(220, 300), s.uniform(6, 10)
    cosine = np.cos(s.uniform(-math.pi / 18, math.pi / 18))
    pressure, taper, thickness = s.uniform(16, 45), s.uniform(0.5, 1), s.uniform(0.08, 0.18)
    load, gross, paint = s.uniform(2.5, 6), s.uniform(1700, 2500), s.uniform(0.025, 0.08)
    weight = 0.036 * area**0.758 * fuel**0.0035 * (aspect / cosine**2) ** 0.6 * pressure**0.006 * taper**0.04
    return weight * (100 * thickness / cosine) ** -0.3 * (load * gross) ** 0.49 + area * paint


def otl_circuit(s: Any) -> Any:
    """The midpoint voltage of a push-pull amplifier with no output transformer (Ben-Ari and Steinberg)."""
    base_1, base_2, feedback = s.uniform(50, 150), s.uniform(25, 70), s.uniform(0.5, 3)
    collector_1, collector_2, gain = s.uniform(1.2, 2.5), s.uniform(0.25, 1.2), s.uniform(50, 300)
    bias, loop = 12 * base_2 / (base_1 + base_2), gain * (collector_2 + 9)
    total = loop + feedback
    return (
        (bias + 0.74) * loop / total
        + 11.35 * feedback / total
        + 0.74 * feedback * loop / (total * collector_1)
    )


def piston(s: Any) -> Any:
    """The time of one cycle, in seconds (Kenett and Zacks)."""
    weight, area, start = s.uniform(30, 60), s.uniform(0.005, 0.02), s.uniform(0.002, 0.01)
    spring, pressure = s.uniform(1000, 5000), s.uniform(90000, 110000)
    energy = pressure * start * s.uniform(290, 296) / s.uniform(340, 360)
    force = pressure * area + 19.62 * weight - spring * start / area
    volume = area / (2 * spring) * (np.sqrt(force**2 + 4 * spring * energy) - force)
    return 2 * math.pi * np.sqrt(weight / (spring + area**2 * energy / volume**2))


def ishigami(s: Any) -> Any:
    a, b, c = (s.uniform(-math.pi, math.pi) for _ in range(3))
    return np.sin(a) + 7 * np.sin(b) ** 2 + 0.1 * c**4 * np.sin(a)


def end_gauge(s: Any) -> Any:
    """JCGM 100, H.1: nanometres above 50 mm."""
    standard, difference = s.normal(50000623, 25), s.normal(215, 9.7)
    temperature, expansion = s.normal(-0.1, 0.2) + s.arcsine(-0.5, 0.5), s.uniform(9.5e-6, 13.5e-6)
    strain = s.uniform(-1e-6, 1e-6) * temperature + expansion * s.uniform(-0.05, 0.05)
    return standard + difference - standard * strain - 5e7


def correlated(s: Any, means: Any, sds: Any, factor: Any) -> list[Any]:
    """Normals whose correlation matrix has this Cholesky factor."""
    units = [s.normal(0, 1) for _ in means]
    return [
        sum((sd * weight * unit for weight, unit in zip(row, units, strict=True) if weight), mean)
        for mean, sd, row in zip(means, sds, factor, strict=True)
    ]


CIRCUIT = np.linalg.cholesky([[1, -0.36, 0.86], [-0.36, 1, -0.65], [0.86, -0.65, 1]]).tolist()
LINE = np.linalg.cholesky([[1, -0.93], [-0.93, 1]]).tolist()


def resistance(s: Any) -> Any:
    """JCGM 100, H.2: ohms, from a voltage, a current and a phase that were read together."""
    voltage, current, phase = correlated(s, (4.999, 0.019661, 1.04446), (0.0032, 9.5e-6, 0.00075), CIRCUIT)
    return voltage / current * np.cos(phase)


def thermometer(s: Any) -> Any:
    """JCGM 100, H.3: the correction at 30 °C, from a fitted line."""
    intercept, slope = correlated(s, (-0.1712, 0.00218), (0.0029, 0.00067), LINE)
    return intercept + slope * (30 - 20)


# The models of JCGM 101:2008, section 9, and two resistors in parallel.
# The model, then its reference mean, sd, interval, the interval's coverage, and whether it is the shortest.
MODELS: dict[str, tuple[Any, ...]] = {
    "sum of four": (sum_of_four, 0, 2, (-3.8794, 3.8794), 0.95, False),
    "sum, one wide": (sum_with_a_wide_one, 0, 10.149, (-17.015, 17.015), 0.95, False),
    "mass": (mass, 1.2340, 0.07548, (1.0845, 1.3836), 0.95, False),
    "loss": (loss, 50, 50, (0, 149.8), 0.95, True),
    "loss, correlated": (correlated_loss, 150, 120.52, (12.6, 397.4), 0.95, True),
    "gauge block": (gauge_block, 838, 35.8, (744.4, 931.5), 0.99, False),
    "resistors": (resistors, 0.651056, 0.134701, (0.41328, 0.88384), 0.95, False),
}

ALL_MODELS: dict[str, Any] = {name: model for name, (model, *_) in MODELS.items()} | {
    "ring of six": ring,
    "borehole": borehole,
    "wing weight": wing_weight,
    "OTL circuit": otl_circuit,
    "piston": piston,
    "Ishigami": ishigami,
    "H.1 end gauge": end_gauge,
    "H.2 resistance": resistance,
    "H.3 thermometer": thermometer,
}


def race(contestants: dict[Any, Callable[[], Any]], rounds: int = 7, burst: float = 0.02) -> dict[Any, float]:
    """Seconds for each: the median call in a burst, in the best of several interleaved rounds."""
    best = dict.fromkeys(contestants, math.inf)
    for _ in range(rounds):
        for name, call in contestants.items():
            times: list[float] = []
            while sum(times) < burst:
                start = time.perf_counter()
                call()
                times.append(time.perf_counter() - start)
            best[name] = min(best[name], float(np.median(times)))
    return best
