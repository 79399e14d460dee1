"""The names of an output's axes and variables, with their coordinates and units, as xarray has them.

xarray is imported only to give back its own objects, so nobody else needs it.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from operator import eq
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from lrd.distributions import checks
from lrd.errors import LrdError

VARIABLE = "variable"
_VARIABLE_DIMS = {VARIABLE, "var", "channel", "band", "feature"}
_LEAD_DIMS = {"lead", "lead_time", "leadtime", "step", "horizon", "level", "plev", "pressure_level"}


def is_xarray(value: Any) -> bool:
    return type(value).__module__.startswith("xarray.") and hasattr(value, "coords")


def _is_dataset(value: Any) -> bool:
    return is_xarray(value) and isinstance(value, Mapping)


def dims_of(value: Any) -> tuple[str, ...]:
    """Those of a DataArray, or those that all of a Dataset's variables have."""
    each = [own.dims for own in value.values()] if _is_dataset(value) else [value.dims]
    if len(set(map(frozenset, each))) != 1:
        raise LrdError(f"a Dataset's variables must have the same dimensions, not {sorted(set(each))}")
    return each[0]


def stacked(value: Any) -> Any:
    """A Dataset as a DataArray, whose first axis holds the variables. Anything else stays as it is."""
    return value.to_dataarray(VARIABLE).transpose(VARIABLE, *dims_of(value)) if _is_dataset(value) else value


def _texts(attrs: Mapping[str, Any]) -> dict[str, str]:
    return {name: text for name, text in attrs.items() if isinstance(text, str)}


class Coordinate(NamedTuple):
    dims: tuple[str, ...]
    values: np.ndarray
    attrs: Mapping[str, str]

    def to_json(self) -> list[Any]:
        values = self.values.astype(str) if self.values.dtype.kind in "OS" else self.values
        plain = values.astype(np.int64) if values.dtype.kind in "mM" else values
        return [list(self.dims), plain.tolist(), values.dtype.str, dict(self.attrs)]


@dataclass(frozen=True, eq=False)
class Field:
    """Describes one output. `coords` may also lie along `batch_dim`, which is no part of `dims`."""

    dims: tuple[str, ...]
    coords: Mapping[str, Coordinate]
    variables: Mapping[str, Mapping[str, str]]
    """Each variable's attributes, such as `units`, by its name."""
    container: str | None = None
    """Results are a "DataArray" or a "Dataset"; or with None, tensors."""
    batch_dim: str = "example"

    @classmethod
    def of(cls, value: Any) -> "Field":
        """Of one example, as a DataArray or a Dataset."""
        array, each = stacked(value), value.values() if _is_dataset(value) else [value]
        # A stacked dimension's own coordinate holds tuples, which its levels' coordinates repeat.
        array = array.reset_index([dim for dim in array.dims if array.get_index(dim).nlevels > 1])
        coords = {
            str(name): Coordinate(own.dims, own.values, _texts(own.attrs))
            for name, own in array.coords.items()
        }
        variables = {"" if own.name is None else str(own.name): _texts(own.attrs) for own in each}
        return cls(array.dims, coords, variables, "Dataset" if _is_dataset(value) else "DataArray")

    def to_json(self) -> dict[str, Any]:
        coords = {name: own.to_json() for name, own in self.coords.items()}
        variables = list(self.variables.items())  # as a list, they keep their order in any JSON
        return {"dims": self.dims, "coords": coords, "variables": variables, "container": self.container}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Field":
        coords = {
            name: Coordinate(
                tuple(dims), np.array(values, dtype if dtype[1] in "biufmM" else str), _texts(attrs)
            )
            for name, (dims, values, dtype, attrs) in fields["coords"].items()
        }
        variables = {str(name): _texts(attrs) for name, attrs in fields["variables"]}
        return cls(tuple(map(str, fields["dims"])), coords, variables, fields["container"])

    def require_shape(self, shape: Sequence[int]) -> None:
        """Refuse a file's field that does not describe its output."""
        sizes = dict(zip(self.dims[::-1], shape[::-1], strict=False))
        fit = (tuple(map(sizes.get, own.dims)) == own.values.shape for own in self.coords.values())
        if len(sizes) < len(self.dims) or not all(fit) or not self.variables:
            raise LrdError(f"its names and coordinates do not describe an output of shape {tuple(shape)}")

    def padded_to(self, shape: Sequence[int]) -> "Field":
        """With names for the axes that an output has beyond its targets': classes, or one of length 1."""
        extra = tuple(f"dim_{axis}" for axis in range(len(shape) - len(self.dims)))
        is_last = extra and shape[-1] == 1 < shape[0]
        return replace(self, dims=(*self.dims, *extra) if is_last else (*extra, *self.dims))

    def without_dates(self) -> "Field":
        """With only the coordinates that other examples share."""
        shared = {name: own for name, own in self.coords.items() if own.dims and own.values.dtype.kind != "M"}
        return replace(self, coords=shared)

    def without_units(self) -> "Field":
        return replace(self, variables={name: {} for name in self.variables})

    # What its axes are.

    def along(self, dim: str) -> np.ndarray | None:
        """A dimension's own coordinate."""
        return self.coords[dim].values if dim in self.coords and self.coords[dim].dims == (dim,) else None

    def _axes(self, names: set[str], kinds: str) -> tuple[int, ...]:
        def is_one(dim: str) -> bool:
            return dim.lower() in names or (
                (values := self.along(dim)) is not None and values.dtype.kind in kinds
            )

        return tuple(axis for axis, dim in enumerate(self.dims) if is_one(dim))

    @property
    def variable_axes(self) -> tuple[int, ...]:
        """Those along which the units may change."""
        return self._axes(_VARIABLE_DIMS, "")

    @property
    def separate_axes(self) -> tuple[int, ...]:
        """Those of variables, lead times and levels."""
        return self._axes(_VARIABLE_DIMS | _LEAD_DIMS, "m")

    def cosine_of_latitude(self) -> np.ndarray:
        """Each cell's relative area on a grid of degrees, in a shape that broadcasts against one output."""
        if not (found := [own for name, own in self.coords.items() if name.lower() in ("lat", "latitude")]):
            raise LrdError(f"the field has no coordinate named lat or latitude, only {list(self.coords)}")
        dims, degrees, _ = found[0]
        cosine = np.cos(np.deg2rad(degrees.astype(float))).transpose(
            np.argsort([*map(self.dims.index, dims)])
        )
        return np.expand_dims(cosine.clip(0), [axis for axis, dim in enumerate(self.dims) if dim not in dims])

    # From xarray's objects, and back.

    def aligned(self, name: str, value: Any, strict: bool = True) -> Any:
        """An xarray object as a DataArray in this field's order, with any other dimensions first.

        If `strict`, its coordinates must be this field's. Dates may differ, as they do between examples.
        """
        array = stacked(value)
        for dim in set(self.dims) & set(array.indexes):
            own, theirs = self.along(dim), array[dim].values
            if own is None or own.dtype.kind == "M" or np.array_equal(own, theirs):
                continue
            if own.dtype.kind in "OU" and set(own) <= set(theirs):
                array = array.sel({dim: own})
            elif own.shape == theirs.shape and _are_close(np.sort(own), np.sort(theirs)):
                array = array.isel({dim: theirs.argsort()[own.argsort().argsort()]})
            elif strict or dim == VARIABLE:
                raise LrdError(f"{name} has {dim} = {_brief(theirs)}, but the model's is {_brief(own)}")
        return array.transpose(..., *(dim for dim in self.dims if dim in array.dims))

    def labelled(self, values: Any, *leading: str, batched: bool = False) -> Any:
        """Values in its `container`. They lie over `leading` dimensions, any batch, and then its own."""
        if self.container is None:
            return values
        import xarray

        values = values.numpy(force=True) if isinstance(values, Tensor) else values
        own = (self.batch_dim, *self.dims) if batched else self.dims
        dims = (*leading, *(f"axis_{n}" for n in range(len(leading), values.ndim - len(own))), *own)
        coords = {name: tuple(own) for name, own in self.coords.items() if set(own.dims) <= set(dims)}
        array = xarray.DataArray(values, coords, dims)
        if self.container == "DataArray":
            ((name, attrs),) = self.variables.items()
            return array.rename(name or None).assign_attrs(attrs)
        if VARIABLE not in dims:
            return array
        dataset = array.to_dataset(VARIABLE)
        return dataset.assign(
            {name: own.assign_attrs(self.variables[str(name)]) for name, own in dataset.items()}
        )

    def with_batch_dim(self, dim: str) -> "Field":
        old = (self.batch_dim,)
        coords = {
            name: own._replace(dims=(dim,)) if own.dims == old else own for name, own in self.coords.items()
        }
        return self if dim in self.dims else replace(self, coords=coords, batch_dim=dim)

    def __getitem__(self, members: Any) -> "Field":
        """For one or some members of a batch."""
        index = members.numpy(force=True) if isinstance(members, Tensor) else members
        coords = dict(self.coords)
        for name, own in self.coords.items():
            if own.dims == (self.batch_dim,):
                values = np.asarray(own.values[index])
                coords[name] = Coordinate(own.dims[: values.ndim], values, own.attrs)
        return replace(self, coords=coords)


def broadcast(name: str, values: Any, shape: Sequence[int], field: Field | None) -> Tensor:
    """Values for one output, or a stack of them, with each of its axes at full length or of length 1.

    xarray's objects are matched by their names, and other arrays by their last axes.
    """
    if is_xarray(values) and field and set(stacked(values).dims) & set(field.dims):
        array = field.aligned(name, values)
        values = array.expand_dims([dim for dim in field.dims if dim not in array.dims]).transpose(
            ..., *field.dims
        )
    tensor = checks.as_real(name, stacked(values))
    tensor = tensor.reshape(tuple(shape)) if tensor.shape == (math.prod(shape),) else tensor
    padded = tensor.reshape((1,) * (len(shape) - tensor.ndim) + tensor.shape)
    if any(own not in (1, wanted) for own, wanted in zip(padded.shape[::-1], shape[::-1], strict=False)):
        raise LrdError(f"{name} has shape {tuple(tensor.shape)}; wanted {tuple(shape)}")
    return padded


def output_field(
    known: Field | None, usual: Field | None, inputs: Sequence[Any], shape: Sequence[int]
) -> Field | None:
    """The field of a prediction for some `inputs`, by that of the targets and of the inputs seen before.

    A coordinate follows the input, unless the targets had another than their inputs.
    """
    given = [Field.of(x) for x in inputs if is_xarray(x)]
    if given and (known is None or known.container is None):
        known = _guessed(given[0], stacked(inputs[0]).shape, tuple(shape), known)
    if known is None or len(known.dims) > len(shape):
        return None
    known = known.padded_to(shape)
    sizes, coords = dict(zip(known.dims[::-1], shape[::-1], strict=False)), dict(known.coords)
    for name, own in given[0].coords.items() if given else ():
        if not own.dims and all(name in other.coords for other in given):  # each example's own, as its time
            values = np.stack([other.coords[name].values for other in given])
            coords.setdefault(name, Coordinate((known.batch_dim,), values, own.attrs))
        elif name not in coords or (
            usual and name in usual.coords and _are_alike(usual.coords[name], coords[name])
        ):
            coords[name] = own

    def fits(own: Coordinate) -> bool:
        return own.dims == (known.batch_dim,) or tuple(map(sizes.get, own.dims)) == own.values.shape

    coords = {name: own for name, own in coords.items() if fits(own)}
    return replace(known, coords=coords)


def _guessed(
    given: Field, given_shape: tuple[int, ...], shape: tuple[int, ...], task: Field | None
) -> Field | None:
    """An output of the input's shape takes all its names. Another takes those of the last axes that agree.

    The `task` may name the variables and the other axes.
    """
    if given_shape == shape and task is None:
        return replace(given, coords={name: own for name, own in given.coords.items() if own.dims})
    shared = sum(takewhile(bool, map(eq, shape[::-1], given_shape[::-1])))
    own = task or Field(tuple(f"dim_{axis}" for axis in range(len(shape))), {}, {"": {}})
    dims = (*own.dims[: len(shape) - shared], *given.dims[len(given.dims) - shared :])
    return replace(own, dims=dims, container="DataArray") if shared or task else None


def _are_alike(first: Coordinate, second: Coordinate) -> bool:
    return first.values.shape == second.values.shape and _are_close(first.values, second.values)


def _are_close(first: np.ndarray, second: np.ndarray) -> bool:
    """Files hold one grid in float32 or in float64."""
    are_numbers = first.dtype.kind in "fiu" and second.dtype.kind in "fiu"
    return np.allclose(first, second, 1e-6, 0) if are_numbers else np.array_equal(first, second)


def _brief(values: np.ndarray) -> str:
    return np.array2string(values, threshold=6, edgeitems=2, separator=", ")
