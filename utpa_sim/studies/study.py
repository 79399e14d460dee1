"""A Gaussian process problem as one hashable value, so that it can be cached, shared and written out."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, cast

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import ArrayLike

import utpa_sim as ut
from utpa_sim import gp
from utpa_sim.formula import Quantity
from utpa_sim.formula.script import Variables, script
from utpa_sim.gp import storage
from utpa_sim.gp.adapters.recognition import surrogate_of
from utpa_sim.gp.fitting.conditioning import Estimated, Prior
from utpa_sim.gp.fitting.likelihood import Progress
from utpa_sim.gp.model import DEFAULT_INDUCING, MOST_EXACT_ROWS
from utpa_sim.gp.observations import Observations
from utpa_sim.gp.posterior import NoiseProfile
from utpa_sim.studies.inputs import InputShape
from utpa_sim.studies.kernels import joined, parse_kernel, terms_of
from utpa_sim.support import Floats
from utpa_sim.tables import Table

_LEAST_SPAN = 1e-50  # A kernel's settings are squares and reciprocals of spans, and must stay finite.
_CACHE_BYTES = 64 << 20

Inducing = int | tuple[tuple[float, ...], ...] | None


def _cache_size(model: gp.GaussianProcess) -> int:
    """Its bytes, within bounds that keep at least four models in the cache, and at most 256."""
    size = sum(member.whitener.nbytes for member in model.posterior.members)
    return min(max(size, _CACHE_BYTES // 256), _CACHE_BYTES // 4)


@cached(LRUCache(_CACHE_BYTES, getsizeof=_cache_size), lock=threading.Lock())
def _solved(data: Observations, prior: Prior, inducing: Inducing) -> gp.GaussianProcess:
    return gp.GaussianProcess(**prior._asdict(), inducing=inducing).fit_to(data)


def observations_in(
    table: Table, names: Sequence[str], bars: Mapping[str, str | float]
) -> tuple[Observations, list[str]]:
    """The named columns, and the notices about them. `bars` gives some a column of sds, or one sd."""
    columns = [bar for bar in bars.values() if isinstance(bar, str)]
    found, values, notices = table.select(*names, *columns)
    if both := set(found[: len(names)]) & set(found[len(names) :]):
        raise ut.UncertaintyError(f"The column {both.pop()!r} cannot hold both values and error bars.")
    sds = np.zeros((len(values), len(names)))
    for name, bar in bars.items():
        sds[:, names.index(name)] = (
            values[:, len(names) + columns.index(bar)] if isinstance(bar, str) else bar
        )
    return Observations(found[: len(names)], values[:, : len(names)], sds), list(notices)


def _inducing_of(model: gp.GaussianProcess) -> Inducing:
    given = model.inducing
    return given if given is None or isinstance(given, int) else tuple(map(tuple, given.tolist()))


def _keywords(options: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={value}" for name, value in options.items())


def _first_inputs(data: Observations) -> tuple[InputShape, ...]:
    """The first input uncertain and the rest known, each near its median."""
    for name, span in zip(data.names, np.ptp(data.values, axis=0), strict=True):
        if 0 < span < _LEAST_SPAN:
            raise ut.UncertaintyError(f"{name!r} spans only {span:.2g}: give it in other units.")
    inputs = []
    for index, column in enumerate(data.inputs.T):
        sd = float(f"{np.ptp(column) / 10 or 1:.1g}")
        mean = round(float(np.median(column)), 1 - int(np.floor(np.log10(sd))))
        inputs.append(InputShape("fixed" if index else "normal", mean, sd))
    return tuple(inputs)


@dataclass(frozen=True)
class Study:
    """A Gaussian process on the Observations `data`, with its uncertain `inputs`, as one hashable value.

    `inputs` has a Quantity for each input column, and `noisy` adds the observation noise to the output.
    `kernel`, `noise_variance`, `normalize`, `inducing`, `estimated` and `noise_profile` are as for
    `gp.GaussianProcess`, and `prior_mean` is its `mean`.
    """

    data: Observations
    kernel: gp.Kernel
    noise_variance: float
    inputs: tuple[Any, ...]  # An InputShape or a Quantity for each input column.
    normalize: bool = True
    noisy: bool = False
    inducing: Inducing = None
    prior_mean: float = 0.0
    estimated: Estimated = None
    noise_profile: NoiseProfile = ()

    @classmethod
    def suited_to(cls, data: Observations, kernel: str = "se") -> "Study":
        """A starting point on the scales of `data`, with the first input uncertain and the rest known.

        `kernel` is text such as "se + periodic(period=1)", as `utpa-sim gp --kernel` takes it.
        """
        inputs = _first_inputs(data)
        # Error bars on the targets are taken to be the whole of their scatter, until a fit finds more.
        noise = 1e-6 if data.target_sd is not None and data.target_sd.all() else 0.1
        return cls(data, parse_kernel(kernel, data.inputs), noise, inputs)

    @classmethod
    def from_json(cls, text: str | bytes) -> "Study":
        """The study of a saved model's `text`, with the inputs of `suited_to`."""
        settings, rows = storage.from_json(text)
        model, data = gp.GaussianProcess(**settings), Observations(rows.names, rows.values, rows.sds)
        model.kernel.check(data.inputs.shape[1])
        kernel, inputs = joined(terms_of(model.kernel)), _first_inputs(data)
        study = cls(data, kernel, model.noise_variance, inputs, model.normalize)
        return replace(study, prior_mean=cast(float, model.mean))._fitted_like(model)

    def _fitted_like(self, model: gp.GaussianProcess) -> "Study":
        return replace(
            self, inducing=_inducing_of(model), estimated=model.estimated, noise_profile=model.noise_profile
        )

    @property
    def _prior(self) -> Prior:
        return Prior(
            self.kernel,
            self.noise_variance,
            self.prior_mean,
            self.normalize,
            self.estimated,
            self.noise_profile,
        )

    @property
    def model(self) -> gp.GaussianProcess:
        """The model conditioned on the data. The last few are cached."""
        return _solved(self.data, self._prior, self.inducing)

    def solved_size(self) -> int:
        """The most rows, or inducing points, that a prediction is solved against."""
        if self.inducing is None:
            return len(self.data) if len(self.data) <= MOST_EXACT_ROWS else DEFAULT_INDUCING
        return self.inducing if isinstance(self.inducing, int) else len(self.inducing)

    def member_count(self) -> int:
        """How many settings the model averages over."""
        return len(self.model.posterior.members) if self.estimated else 1

    def optimized(self, progress: Progress | None = None, fit_noise: bool = True) -> "Study":
        """The same study with the likeliest hyperparameters, rounded to six digits.

        `progress` and `fit_noise` are as for `gp.GaussianProcess.optimize`.
        """
        if len(self.data) < 3:
            raise ut.UncertaintyError("Fitting the hyperparameters needs at least three observations.")
        start = gp.GaussianProcess(**self._prior._asdict(), inducing=self.inducing)
        best = start.tuned_to(self.data, fit_noise=fit_noise, progress=progress)
        kernel, noise = joined(terms_of(best.kernel, 6)), float(f"{best.noise_variance:.6g}")
        return replace(self, kernel=kernel, noise_variance=noise)._fitted_like(best)

    def noise_options(self, noisy: bool | None = None) -> dict[str, Any]:
        """The arguments of `gp.propagate` that stand for `noisy`, which by default is the study's.

        A new observation gets the table's median error bar.
        """
        noisy = self.noisy if noisy is None else noisy
        if noisy and self.data.median_target_sd:
            return {"noise_variance": self.model.posterior.noise + self.data.median_target_sd**2}
        return {"noisy": noisy}

    def point(self) -> list[ut.Uncertain | float]:
        """A new value for each input."""
        return [each.uncertain() for each in self.inputs]

    def prediction(self) -> tuple[ut.Uncertain, dict[str, ut.Uncertain | float]]:
        """The output as a value to ask questions of, and the inputs that it is made from, by name."""
        inputs = dict(zip(self.data.names, self.point(), strict=False))
        return gp.prediction(self.model, inputs, **self.noise_options()), inputs

    def propagate(self, method: str = "utpa", **options: Any) -> ut.Distribution:
        """The output's Distribution, with the `method` and `options` of `gp.propagate`."""
        point = self.point()
        options = {"warn": False, **self.noise_options(), **options}
        return gp.propagate(self.model, point if point[1:] else point[0], method, **options)

    def uncertain_axes(self) -> list[int]:
        """The numbers of the inputs that are uncertain."""
        return [axis for axis, value in enumerate(self.point()) if isinstance(value, ut.Uncertain)]

    def split(self) -> gp.VarianceSplit:
        """The VarianceSplit of a new observation, whether or not the study is `noisy`."""
        return gp.split_variance(self.model, self.point(), **self.noise_options(True))

    def next_observation(self, candidates: ArrayLike | None = None) -> gp.NextObservation:
        """The best of the `candidates` to observe next, as in `gp.next_observation`."""
        return gp.next_observation(self.model, self.point(), candidates)

    def marginal(self, axis: int) -> ut.Distribution:
        """The Distribution of input number `axis`."""
        return _marginal(self.inputs[axis])

    def along(self, axis: int, grid: ArrayLike) -> Floats:
        """Points whose input number `axis` runs over `grid`, with the others at their means."""
        points = np.tile([_marginal(each).mean() for each in self.inputs], (np.size(grid), 1))
        points[:, axis] = grid
        return points

    def band(self, axis: int, grid: ArrayLike) -> tuple[Floats, Floats]:
        """The posterior mean and sd at the points of `along(axis, grid)`."""
        mean, variance = surrogate_of(self.model, **self.noise_options()).moments(self.along(axis, grid))
        return mean, np.sqrt(variance)

    def neighbour_correlation(self) -> float:
        """The kernel's correlation between a typical observation and the one most like it."""
        inputs = np.unique(self.data.inputs, axis=0)
        kernel, chosen = self.kernel, np.arange(0, len(inputs), 1 + len(inputs) // 50)
        sds = np.sqrt(np.broadcast_to(kernel.diagonal(inputs), len(inputs))).clip(1e-150)
        correlations = np.abs(kernel(inputs[chosen], inputs)) / sds[chosen, None] / sds
        correlations[np.arange(len(chosen)), chosen] = 0
        return float(np.median(correlations.max(axis=1)))

    def share_outside_data(self, axis: int) -> float:
        """The probability that input number `axis` lies beyond the range of its observations."""
        column, marginal = self.data.inputs[:, axis], self.marginal(axis)
        below = marginal.cdf(np.nextafter(column.min(), -np.inf), warn=False)
        return float(below + marginal.sf(column.max(), warn=False))

    def model_lines(self) -> list[str]:
        """Python statements that build `model`, with the data written in."""

        def array(name: str, rows: ArrayLike) -> list[str]:
            return [f"{name} = np.array([", *(f"    {row}," for row in np.asarray(rows).tolist()), "])"]

        lines = [f"# Columns: {list(self.data.names)!r}", *array("data", self.data.values)]
        settings = f"noise_variance={self.noise_variance}, normalize={self.normalize}"
        settings += f", mean={self.prior_mean}" if self.prior_mean else ""
        settings += f", estimated={self.estimated!r}" if self.estimated else ""
        settings += f", noise_profile={list(map(tuple, self.noise_profile))}" if self.noise_profile else ""
        bars = ""
        if self.data.sds is not None:
            lines += array("sds", self.data.sds)
            bars = ", input_sd=sds[:, :-1], target_sd=sds[:, -1]"
        if isinstance(self.inducing, tuple):
            lines += array("inducing", self.inducing)
        if self.inducing:
            settings += f", inducing={'inducing' if isinstance(self.inducing, tuple) else self.inducing}"
        formula = ""
        for sign, term in terms_of(self.kernel):
            kind = type(term)
            is_ours = getattr(gp, kind.__name__, None) is kind
            lines += [] if is_ours else [f"from {kind.__module__} import {kind.__name__}"]
            formula += f" {sign} {'gp.' * is_ours}{term!r}"
        return [
            *lines,
            f"kernel = {formula[3:]}",
            f"model = gp.GaussianProcess(kernel, {settings})",
            f"model = model.fit(data[:, :-1], data[:, -1]{bars})",
        ]

    def script(self, r: int | None = None, level: float = 0.95) -> str:
        """A Python program that propagates it at `r` atoms, and prints the interval at `level`."""
        variables, lines, names = Variables(), [*self.model_lines(), ""], []
        for column, each in zip(self.data.names, self.inputs, strict=False):
            before, expression = each.expression(variables)
            names.append(variables.new(column))
            lines += [*before, f"{names[-1]} = {expression}"]
        x = f"[{', '.join(names)}]" if names[1:] else names[0]
        noise = _keywords(self.noise_options())
        return script(lines, f'gp.propagate(model, {x}, "utpa", r={r}, {noise})', level)


@lru_cache(maxsize=64)
def _marginal(value: InputShape | Quantity) -> ut.Distribution:
    return ut.evaluate(value.uncertain(), r=512)


@dataclass(frozen=True)
class InversePrediction:
    """A study's curve read backwards, from a reading of its output to input `axis`.

    The other inputs are held at their means. With `has_prior` the study's own input is the prior; otherwise
    that is uniform over the data. With `adds_scatter` the reading scatters about the curve as the rows do,
    besides any uncertainty of its own.
    """

    study: Study
    axis: int
    reading: Quantity
    has_prior: bool = False
    adds_scatter: bool = True

    def _point(self, unknown: Any) -> list[Any]:
        known = self.study.along(self.axis, [0.0])[0].tolist()
        return [unknown if axis == self.axis else value for axis, value in enumerate(known)]

    def answer(self) -> gp.Inversion:
        point = self._point(self.study.inputs[self.axis].uncertain() if self.has_prior else None)
        reading, noise = self.reading.uncertain(), self.study.noise_options(self.adds_scatter)
        return gp.invert(self.study.model, reading, point, warn=False, **noise)

    def script(self, level: float = 0.95) -> str:
        """A Python program that computes the same distribution."""
        variables, lines, names = Variables(), [*self.study.model_lines(), ""], {}
        values = {"reading": self.reading}
        if self.has_prior:
            values["prior"] = self.study.inputs[self.axis]
        for label, value in values.items():
            before, expression = value.expression(variables)
            names[label] = variables.new(label)
            lines += [*before, f"{names[label]} = {expression}"]
        point = ", ".join(map(str, self._point(names.get("prior"))))
        noise = _keywords(self.study.noise_options(self.adds_scatter))
        call = f"gp.invert(model, {names['reading']}, [{point}], {noise})"
        return script(lines, call, level)
