"""How a user's network is called: with one array, with several, or with keywords.

Several inputs travel through the library as one tensor, and are unpacked just before the network runs. Where
they lie over one grid, or are a few numbers each, they become channels of that grid. A head then reads them
as maps, and they may come in any size. Otherwise they are laid end to end.
"""

import inspect
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from propcache import cached_property
from torch import Tensor, nn

from lrd.data.field import Field, dims_of, is_xarray, output_field, stacked
from lrd.data.rows import as_tensor, count_in, examples_in, is_record, members_of
from lrd.errors import LrdError
from lrd.nn.axes import ChannelAxis
from lrd.posterior.dropout_mode import SeededRandomness, eval_copy

Network = Callable[..., Any]
FAILURES = (RuntimeError, TypeError, ValueError, AttributeError, LookupError)
"""What a network raises for an input that it cannot take."""
_INPUT_NAMES = {"x", "input", "inputs", "image", "images", "img", "pixel_values"}
_TARGET_NAMES = {"y", "target", "targets", "label", "labels", "truth", "gt"}
_FEW_NUMBERS = 16
_TOO_WIDE_FOR_FLOAT32 = {"float64", "int32", "int64"}


class Part(NamedTuple):
    """One of a network's inputs, as the first example had it."""

    name: str | None
    shape: tuple[int, ...]
    dtype: str
    field: Field | None

    @classmethod
    def of(cls, name: str | None, value: Any) -> "Part":
        tensor, field = (
            as_tensor(name or "an input", value),
            Field.of(value).without_dates() if is_xarray(value) else None,
        )
        return cls(name, tuple(tensor.shape), str(tensor.dtype).removeprefix("torch."), field)

    def aligned(self, value: Any) -> Any:
        return self.field.aligned("x", value, strict=False) if self.field and is_xarray(value) else value


@dataclass(frozen=True, eq=False)
class Signature:
    """Without `parts`, the input is one array, which the model's task checks."""

    parts: tuple[Part, ...] = ()
    call: str = "arguments"
    """The parts are the network's "arguments" or "keywords", or come in one "tuple" or "dict"."""
    target: str | None = None
    """The target's key, where an example is a dictionary."""
    unused: tuple[str, ...] = ()
    """Its other keys that the network does not take."""
    field: Field | None = None
    """The targets' names and coordinates."""

    @classmethod
    def of(cls, network: Network | None, x: Any, target: str | None = None) -> "Signature":
        """For inputs like the one example `x`. Without a `network`, it must hold one array."""
        if not is_record(x):
            parts = tuple(Part.of(None, value) for value in (x if _are_several(x) else [x]))
            if network is None and len(parts) > 1:
                raise LrdError(f"this model takes one array as its input, not {len(parts)}")
            return cls(parts, "arguments" if _binds(network, *parts) or len(parts) == 1 else "tuple")
        parameters = _parameters(network)
        given = [key for key in x if key != target and _is_numeric(x[key])]

        def taking(names: list[str], call: str) -> "Signature":
            unused = tuple(key for key in x if key not in names)
            return cls(tuple(Part.of(name, x[name]) for name in names), call, target, unused)

        # A data set's examples may hold more than the network needs. Inputs given on their own may not.
        for names in (given, [key for key in given if key in parameters and target]):
            if names and network and _binds(network, **dict.fromkeys(names)):
                return taking(names, "keywords")
        if given and network and (whole := taking(given, "dict")).suits(network, x):
            return whole
        if len(names := given if len(given) == 1 or not target else [*_INPUT_NAMES & {*given}]) != 1:
            takes = (
                f"the network's parameters are {list(parameters)}"
                if network
                else "this model takes one array"
            )
            raise LrdError(f"the inputs are named {given}, but {takes}")
        return taking(names, "arguments")

    @classmethod
    def by_trial(cls, network: Network, x: Any) -> "Signature":
        """For one input, or else for a batch: a list, or what the network can take only row by row."""
        one = x[0] if isinstance(x, list) and x else x
        named = _named_targets(one, _required(network)) if is_record(one) else []
        of = partial(cls.of, network, target=next(iter(named), None))
        if one is not x:
            return of(one)
        with suppress(LrdError):
            if (whole := of(x)).suits(network, x):
                return whole
        with suppress(LrdError, StopIteration, TypeError):
            first = next(members_of(x))
            if (by_row := of(first)).suits(network, first):
                return by_row
        return of(x)  # whose fault the prediction will name

    def suits(self, network: Network, x: Any) -> bool:
        """Whether the network runs on one input."""
        with suppress(*FAILURES), torch.no_grad(), SeededRandomness(torch.Generator()):
            wrapped = self.around(eval_copy(network))
            wrapped(as_the_network_takes(wrapped, as_tensor("x", self.packed(x))[None]))
            return True
        return False

    def to_json(self) -> dict[str, Any]:
        parts = [[*part[:3], part.field and part.field.to_json()] for part in self.parts]
        fields = {**vars(self), "parts": parts, "field": self.field and self.field.to_json()}
        return json.loads(json.dumps({name: fields[name] for name in self.__dataclass_fields__}))  # as stored

    @classmethod
    def from_json(cls, fields: Mapping[str, Any] | None) -> "Signature":
        if fields is None:
            return cls()
        parts = tuple(
            Part(name, tuple(shape), dtype, field and Field.from_json(field))
            for name, shape, dtype, field in fields["parts"]
        )
        field = fields["field"] and Field.from_json(fields["field"])
        return cls(parts, fields["call"], fields["target"], tuple(fields["unused"]), field)

    def for_card(self) -> dict[str, Any]:
        """A card's section, which plain arrays do not need."""
        is_plain = len(self.parts) < 2 and not self.field and not any(p.name or p.field for p in self.parts)
        return {} if is_plain else {"signature": self.to_json()}

    @property
    def channel_axis(self) -> ChannelAxis:
        """Where the targets' names put their variables."""
        axes = self.field.variable_axes if self.field else ()
        return 0 if 0 in axes else -1 if self.field and len(self.field.dims) - 1 in axes else "auto"

    def output_field(
        self, x: Any, members: list[Any] | None, task: Field | None, shape: tuple[int, ...]
    ) -> Field | None:
        """That of the prediction for `x`, which is one input or a batch of `members`."""
        usual = self.parts[self._main].field if self.parts else None
        field = output_field(self.field or task, usual, [*map(self.main, members or [x])], shape)
        if field is None or members is None:
            return field and field[0]
        batch = None if isinstance(x, list) else self._values(x)[self._main]
        return field.with_batch_dim(dims_of(batch)[0]) if is_xarray(batch) else field

    # From a caller's input to one tensor.

    @cached_property
    def _main(self) -> int:
        return max(range(len(self.parts)), key=lambda n: math.prod(self.parts[n].shape), default=0)

    def _values(self, x: Any) -> list[Any]:
        """One for each part."""
        if not self.parts:
            return Signature.of(None, x)._values(x) if is_record(x) else [x]
        names = [part.name for part in self.parts]
        if is_record(x) and all(names):
            if not set(names) <= set(x) or any(
                _is_numeric(x[key]) for key in set(x) - {*names, *self.unused}
            ):
                raise LrdError(f"the inputs are named {list(x)}, but this model takes {names}")
            return [x[name] for name in names]
        if len(names) == 1:
            return Signature()._values(x)
        if not isinstance(x, tuple | list) or len(x) != len(names):
            raise LrdError(f"this model takes {names if all(names) else f'a tuple of {len(names)} inputs'}")
        return list(x)

    def without_target(self, example: Any) -> Any:
        """The input of a data set's tuple, which may end with its target."""
        count = max(len(self.parts), 1)
        if isinstance(example, tuple) and example and (is_record(example[0]) or _are_several(example[0])):
            return example[0]
        if not _are_several(example) or len(example) > count + 1:
            return example
        return example[0] if count == 1 else example[:count]

    def main(self, x: Any) -> Any:
        """The largest of the inputs: the one to draw, and to take coordinates from."""
        value = self._values(x)[self._main]
        return self.parts[self._main].aligned(value) if self.parts else value

    def drawn(self, x: Any) -> Any:
        """That one as an array, even if the parts are not known."""
        if not self.parts and (is_record(x) or _are_several(x)):
            named = _named_targets(x, set()) if is_record(x) else []
            return Signature.of(lambda *_, **__: None, x, next(iter(named), None)).drawn(x)
        return as_tensor("x", main) if is_xarray(main := self.main(x)) else main

    def members(self, x: Any, is_batch: Callable[[Any], bool]) -> list[Any] | None:
        """The inputs in a batch, or None if `x` is one. `is_batch` tells that of a plain array."""
        if isinstance(x, list) and x and (is_record(x[0]) or _are_several(x[0])):
            return x
        values = self._values(x)
        if not self.parts:
            batch = [*map(stacked, values[0])] if isinstance(values[0], list | tuple) else values[0]
            return list(members_of(batch)) if is_batch(stacked(batch)) else None
        batched = [
            _axis_count(value) > len(part.shape) for value, part in zip(values, self.parts, strict=True)
        ]
        if not batched[self._main]:
            return None
        values = [list(value) if isinstance(value, tuple) else value for value in values]
        count = len(list(members_of(values[self._main])))
        columns = [v if has_rows else [v] * count for v, has_rows in zip(values, batched, strict=True)]
        return list(members_of(tuple(columns) if len(columns) > 1 else columns[0]))

    def _grid(self, main_shape: tuple[int, ...]) -> tuple[int, ...]:
        return main_shape[1:] if len(main_shape) > 2 else main_shape

    @cached_property
    def _over_grid(self) -> list[bool] | None:
        """For each part, whether it lies over the grid. None if the parts are laid end to end."""
        grid = self._grid(self.parts[self._main].shape)
        over = [part.shape[-len(grid) :] == grid for part in self.parts]
        fits = all(
            own or math.prod(part.shape) <= _FEW_NUMBERS for own, part in zip(over, self.parts, strict=True)
        )
        return over if fits and len(grid) > 1 else None

    def packed(self, x: Any) -> Any:
        """One input as one array."""
        values = self._values(x)
        values = [part.aligned(value) for part, value in zip(self.parts, values, strict=False)] or values
        if len(values) == 1:
            return as_tensor("x", values[0]) if is_xarray(values[0]) else values[0]
        tensors = [as_tensor(part.name or "an input", v) for part, v in zip(self.parts, values, strict=True)]
        main = tensors[self._main]
        grid = self._grid(tuple(main.shape)) if self._over_grid else ()
        dtype = torch.float64 if _TOO_WIDE_FOR_FLOAT32 & {p.dtype for p in self.parts} else torch.float32
        pieces = []
        for number, (part, tensor) in enumerate(zip(self.parts, tensors, strict=True)):
            name, wanted, is_over_grid = part.name or f"input {number}", *self._shape(number, grid)
            if tensor.shape != wanted:
                raise LrdError(f"{name} has shape {tuple(tensor.shape)}; wanted {wanted}")
            is_whole, are_bytes = "float" not in part.dtype, part.dtype == "uint8"
            if (is_whole and tensor.double().frac().any()) or are_bytes != (tensor.dtype == torch.uint8):
                raise LrdError(f"{name} is {tensor.dtype}, but this model has had {part.dtype}")
            maps = tensor.reshape(-1, *(grid if is_over_grid else (1,) * len(grid)))
            pieces.append(maps.to(main.device, dtype).expand(-1, *grid))
        return torch.cat(pieces)

    def _shape(self, number: int, grid: tuple[int, ...]) -> tuple[tuple[int, ...], bool]:
        """A part's shape when the grid has that size, and whether it lies over the grid."""
        shape, is_over_grid = self.parts[number].shape, bool(self._over_grid and self._over_grid[number])
        return (*shape[: -len(grid)], *grid) if is_over_grid else shape, is_over_grid

    # And back, for the network.

    def _unpacked(self, batch: Tensor) -> Iterator[Tensor]:
        grid, start = tuple(batch.shape[2:]), 0
        for number, part in enumerate(self.parts):
            shape, is_over_grid = self._shape(number, grid)
            count = math.prod(shape) // (math.prod(grid) if is_over_grid else 1)
            maps, start = batch[:, start : start + count], start + count
            values = maps if is_over_grid else maps.reshape(len(batch), count, -1)[..., 0]
            values = values if "float" in part.dtype else values.round()  # a made-up input is not whole
            yield values.reshape(len(batch), *shape).to(getattr(torch, part.dtype))

    def run(self, network: Network, batch: Tensor | np.ndarray) -> Any:
        """The network's output for a batch of packed inputs. From a NumPy array, it is given such arrays."""
        tensor = torch.as_tensor(batch)
        values: list[Any] = [
            as_the_network_takes(network, part) if isinstance(batch, Tensor) else part.numpy()
            for part in (self._unpacked(tensor) if len(self.parts) > 1 else [tensor])
        ]
        named = {str(part.name): value for part, value in zip(self.parts, values, strict=True)}
        if self.call == "keywords":
            return network(**named)
        return network(*{"arguments": values, "tuple": [tuple(values)], "dict": [named]}[self.call])

    def around(self, network: Any) -> Any:
        """The network as one that takes a batch of packed inputs."""
        if not callable(network) or (len(self.parts) < 2 and self.call == "arguments"):
            return network
        return _Unpacking(network, self) if isinstance(network, nn.Module) else partial(self.run, network)


class _Unpacking(nn.Module):
    def __init__(self, network: nn.Module, signature: Signature) -> None:
        super().__init__()
        self.network, self._signature = network, signature

    def forward(self, batch: Tensor) -> Any:
        return self._signature.run(self.network, batch)


def unwrapped(network: Network) -> Network:
    """The inverse of `Signature.around`."""
    if isinstance(network, partial) and isinstance(getattr(network.func, "__self__", None), Signature):
        return network.args[0]
    return network.network if isinstance(network, _Unpacking) else network


def as_the_network_takes(network: Network, x: Tensor) -> Tensor:
    """A copy of the inputs on the network's device, and in its type unless they are whole numbers."""
    if isinstance(network, _Unpacking):  # which converts each part, so that no token is rounded
        return x
    weights = network.parameters() if isinstance(network, nn.Module) else ()
    like = next((weight for weight in weights if weight.is_floating_point()), x)
    return x.to(like.device, like.dtype if x.is_floating_point() else x.dtype, copy=True)


def _are_several(x: Any) -> bool:
    return isinstance(x, tuple) and any(getattr(value, "ndim", 0) or is_xarray(value) for value in x)


def _is_numeric(value: Any) -> bool:
    with suppress(LrdError):
        return as_tensor("", value) is not None
    return False


def _axis_count(value: Any) -> int:
    return 1 + _axis_count(value[0]) if isinstance(value, list | tuple) and value else np.ndim(stacked(value))


def _signature_of(network: Network | None) -> inspect.Signature:
    with suppress(TypeError, ValueError):  # a built-in or scripted function may have none
        return inspect.signature(getattr(network, "forward", network))  # type: ignore[arg-type]
    return inspect.signature(lambda *inputs: None)


def _parameters(network: Network | None) -> Mapping[str, Any]:
    return _signature_of(network).parameters if network else {}


def _binds(network: Network | None, /, *arguments: Any, **keywords: Any) -> bool:
    with suppress(TypeError):
        return _signature_of(network).bind(*arguments, **keywords) is not None
    return False


def _required(network: Network | None) -> set[str | None]:
    return {name for name, own in _parameters(network).items() if own.default is own.empty}


def _named_targets(example: Mapping[str, Any], inputs: set[str | None]) -> list[str]:
    return [key for key in example if key in _TARGET_NAMES and key not in inputs]


def _target_key(example: Mapping[str, Any], network: Network | None, known: Signature | None) -> str:
    """The key that is named as a target, or else the only one that is no input."""
    inputs = _required(network) | {part.name for part in (known.parts if known else ())}
    taken = {*inputs, *_parameters(network), *_INPUT_NAMES}
    others = [key for key in example if key not in taken and _is_numeric(example[key])]
    if len(keys := _named_targets(example, inputs) or others) != 1:
        raise LrdError(f'cannot tell which of {list(example)} is the target; name it, as in targets="depth"')
    return keys[0]


@dataclass
class _Pairs:
    """Examples that are read once. A progress bar can ask for their number."""

    pairs: Iterator[tuple[Tensor, Tensor]]
    count: int | None

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        return self.pairs

    def __length_hint__(self) -> int:
        return self.count or 0


def read_examples(
    inputs: Any,
    targets: Any,
    network: Network | None = None,
    known: Signature | None = None,
    pack: bool = True,
) -> tuple[Signature, Iterable[tuple[Tensor, Tensor]]]:
    """The examples' signature, unless it is `known`, and each as its input, packed or not, and its target."""
    key = targets if isinstance(targets, str) else known.target if known else None
    examples = examples_in(inputs, None if isinstance(targets, str) else targets)
    if (first := next(examples, None)) is None:
        return known or Signature(), ()
    if is_record(first):
        key = key or _target_key(first, network, known)
        if key not in first:
            raise LrdError(f"the examples have no {key!r}; they have {list(first)}")
    elif isinstance(targets, str):
        raise LrdError(f"the target is named {targets!r}, but the examples are no dictionaries")

    def pair(example: Any) -> tuple[Any, Any]:
        return (example, example[key]) if is_record(example) else example

    x, y = pair(first)
    signature = known if known and known.parts else Signature.of(network, x, key if x is first else None)
    if x is first:
        signature = replace(signature, unused=tuple(sorted(set(x) - {p.name for p in signature.parts})))
    if is_xarray(y) and not signature.field:
        signature = replace(signature, field=Field.of(y).without_dates())

    def tensors(x: Any, y: Any) -> tuple[Tensor, Tensor]:
        y = signature.field.aligned("a target", y, strict=False) if signature.field and is_xarray(y) else y
        return as_tensor("an input", signature.packed(x)) if pack else x, as_tensor("a target", y)

    count = count_in(inputs if targets is None or isinstance(targets, str) else targets)
    return signature, _Pairs((tensors(*pair(example)) for example in chain([first], examples)), count)
