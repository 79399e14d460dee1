"""A study's curve read backwards, from a reading of its output to one of its inputs."""

from dataclasses import dataclass
from typing import Any

from utpa_sim import gp
from utpa_sim.formula import Quantity
from utpa_sim.formula.script import Variables, script
from utpa_sim.studies.study import Study


@dataclass(frozen=True)
class Backwards:
    """Input `axis` is unknown, and the study's other inputs are held at their means.

    With `has_prior` the study's own input is what was known beforehand; otherwise any value within the data
    is as likely. With `adds_scatter` the reading scatters about the curve as the table's rows do.
    """

    study: Study
    axis: int
    reading: Quantity
    has_prior: bool = False
    adds_scatter: bool = True

    def noise_variance(self) -> float:
        """A reading's own uncertainty takes the place of the table's usual error bar."""
        if not self.adds_scatter:
            return 0.0
        is_plain = self.reading.constant is not None
        return self.study.observation_noise() if is_plain else self.study.model.posterior.noise

    def _point(self, unknown: Any) -> list[Any]:
        known = self.study.along(self.axis, [0.0])[0].tolist()
        return [unknown if axis == self.axis else value for axis, value in enumerate(known)]

    def answer(self) -> gp.Inversion:
        point = self._point(self.study.inputs[self.axis].uncertain() if self.has_prior else None)
        reading, noise = self.reading.uncertain(), self.noise_variance()
        return gp.invert(self.study.model, reading, point, noise_variance=noise, warn=False)

    def script(self, level: float = 0.95) -> str:
        """A Python program that computes the same distribution."""
        variables, lines, names = Variables(), [*self.study.model_lines(), ""], {}
        values = {"reading": self.reading} | (
            {"prior": self.study.inputs[self.axis]} if self.has_prior else {}
        )
        for label, value in values.items():
            before, expression = value.expression(variables)
            names[label] = variables.new(label)
            lines += [*before, f"{names[label]} = {expression}"]
        point = ", ".join(map(str, self._point(names.get("prior"))))
        call = f"gp.invert(model, {names['reading']}, [{point}], noise_variance={self.noise_variance()})"
        return script(lines, call, level)
