"""The rows that a model is fitted to, with their error bars, checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from utpa_sim.errors import TooLargeError, UncertaintyError
from utpa_sim.gp.columns import in_order, input_names, labels_of
from utpa_sim.gp.kernel_base import as_rows
from utpa_sim.gp.surrogate import Names
from utpa_sim.support import Floats, finite_array

MOST_VALUES = 50_000_000


@dataclass(frozen=True, eq=False)
class TrainingData:
    """Read-only copies. The sds have the shapes of `targets` and `inputs`, or are None where all are 0."""

    inputs: Floats
    targets: Floats
    target_sd: Floats | None
    input_sd: Floats | None
    names: Names | None
    target_name: str | None

    @classmethod
    def of(cls, inputs: Any, targets: object, target_sd: object, input_sd: Any) -> "TrainingData":
        names = input_names(inputs)
        x = as_rows("inputs", in_order(inputs, names) if isinstance(inputs, Mapping) else inputs)
        y = finite_array("targets", targets)
        if y.size != len(x) or y.shape[1:] not in ((), (1,)) or not x.size:
            raise UncertaintyError(
                f"expected one target for each of {len(x)} input rows, got shape {y.shape}"
            )
        if x.size > MOST_VALUES:
            raise TooLargeError(f"the inputs can hold at most {MOST_VALUES:,} numbers, not {x.size:,}")
        dy = _error_bars("target_sd", target_sd, (len(x), 1))
        dx = _error_bars("input_sd", _by_name(input_sd, names), (len(x), x.shape[1]))
        target_name = (input_names(targets) or (None,))[0]
        return cls(x.copy(), y.ravel().copy(), None if dy is None else dy.ravel(), dx, names, target_name)

    def __post_init__(self) -> None:
        for array in (self.inputs, self.targets, self.target_sd, self.input_sd):
            if array is not None:
                array.flags.writeable = False

    def named(self, names: Sequence[str] | None, target_name: str | None) -> "TrainingData":
        texts = [*(names or ()), "" if target_name is None else target_name]
        count = self.inputs.shape[1]
        if not all(isinstance(text, str) for text in texts) or (
            names and {len(names), len(set(names))} != {count}
        ):
            raise UncertaintyError(f"expected a different name for each of the {count} inputs, as text")
        return replace(self, names=tuple(names) if names else None, target_name=target_name)


def _by_name(input_sd: Any, names: Names | None) -> object:
    """Inputs that a dict or a DataFrame leaves out are known exactly."""
    labels = labels_of(input_sd) or ()
    if not isinstance(input_sd, Mapping) and not set(labels) & set(names or ()):
        return input_sd
    return in_order(dict.fromkeys(names or (), 0.0) | {label: input_sd[label] for label in labels}, names)


def _error_bars(name: str, values: object, shape: tuple[int, int]) -> Floats | None:
    if values is None:
        return None
    sds, (rows, columns) = finite_array(name, values), shape
    if columns == 1 and sds.shape == (rows,):
        sds = sds[:, None]
    if sds.shape not in ((), (columns,), shape):
        each = f"one for each of the {rows} rows"
        if columns > 1:
            each = f"one for each of the {columns} inputs, or an array of shape {shape}"
        raise UncertaintyError(f"{name} must be a number or {each}; not shape {sds.shape}")
    if (sds < 0).any():
        raise UncertaintyError(f"{name} must not be negative, but it holds {sds.min():g}")
    return np.broadcast_to(sds, shape).copy() if sds.any() else None
