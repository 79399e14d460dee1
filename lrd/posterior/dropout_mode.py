"""Dropout that draws from our own generator, and turning on every kind of it in a user's network."""

import copy
import inspect
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

_Network = TypeVar("_Network", bound=Callable[..., Any])
_WITH_BUILT_IN_DROPOUT = (nn.MultiheadAttention, nn.RNNBase)
_DROPPING_NAME = re.compile(r"drop|stochastic_?depth", re.IGNORECASE)
_ATTENTION_NAME = re.compile(r"(attention|attn)(\d[dD])?$", re.IGNORECASE)
_GLOBAL_SEED = threading.Lock()
_SHARED_AXES = {
    functional.dropout: 0,
    functional.dropout1d: 1,
    functional.dropout2d: 2,
    functional.dropout3d: 3,
}


def dropout(x: Tensor, rate: float, generator: torch.Generator, shared_axes: int = 0) -> Tensor:
    """Dropout with one draw for all of the last `shared_axes` axes: 2 drops whole feature maps."""
    shape = (*x.shape[: x.ndim - shared_axes], *(1,) * shared_axes)
    kept = torch.rand(shape, generator=generator, device=generator.device) >= rate
    return x * (kept.to(x) / (1 - rate) if rate < 1 else 0)


class SeededDropout(TorchFunctionMode):
    """In this thread alone, makes every dropout call active and draws it from our generator."""

    def __init__(self, generator: torch.Generator) -> None:
        super().__init__()
        self.generator = generator
        self.calls = 0

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if func not in _SHARED_AXES:
            return func(*args, **(kwargs or {}))
        call = inspect.signature(func).bind(*args, **(kwargs or {}))
        call.apply_defaults()
        x, rate = call.arguments["input"], call.arguments["p"]
        self.calls += rate > 0
        # dropout2d reads a 3D input as (N, C, L).
        shared_axes = (
            min(_SHARED_AXES[func], x.ndim - 2) if func is functional.dropout2d else _SHARED_AXES[func]
        )
        dropped = dropout(x, rate, self.generator, shared_axes)
        return x.copy_(dropped) if call.arguments["inplace"] else dropped


def eval_copy(network: _Network, replacements: Mapping[int, Tensor] | None = None) -> _Network:
    """A copy in eval mode that shares the weights, so that the caller's own flags stay as they are.

    `replacements` stand in for some of its tensors, by their ids.
    """
    if not isinstance(network, nn.Module):
        return network
    held = [
        value for module in network.modules() for value in vars(module).values() if isinstance(value, Tensor)
    ]
    shared = {id(tensor): tensor for tensor in (*network.parameters(), *network.buffers(), *held)}
    twin = copy.deepcopy(network, {**shared, **(replacements or {})})
    for module in twin.modules():
        module.training = False  # `eval` may be overridden, and an exported program refuses it
    return twin


def _drops_when_training(module: nn.Module) -> bool:
    """Other modules stay in eval mode, because in training they may return other things."""
    if isinstance(module, torch.jit.ScriptModule):  # whose calls to dropout cannot be intercepted
        return "Norm" not in getattr(module, "original_name", "")
    name, is_layer = type(module).__name__, next(module.children(), None) is None
    return bool(
        isinstance(module, _WITH_BUILT_IN_DROPOUT)
        or _ATTENTION_NAME.search(name)
        or (is_layer and _DROPPING_NAME.search(name))
    )


def with_dropout_on(network: Callable[[Tensor], Any]) -> Callable[[Tensor], Any]:
    """A copy in eval mode, but for attention, recurrent, dropout and stochastic depth layers."""
    twin = eval_copy(network)
    for module in twin.modules() if isinstance(twin, nn.Module) else ():
        module.training = _drops_when_training(module)
    return twin


class SeededRandomness(TorchDispatchMode):
    """In this thread alone, whatever would draw from torch's global seed draws from our generator."""

    def __init__(self, generator: torch.Generator) -> None:
        super().__init__()
        self.generator = generator
        self.calls = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first call would import the compiler, which takes seconds

    def _seed(self) -> int:
        self.calls += 1
        return int(torch.randint(2**62, (), generator=self.generator, device=self.generator.device))

    def __torch_dispatch__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.Tag.nondeterministic_seeded not in func.tags or kwargs.get("generator") is not None:
            return func(*args, **kwargs)
        first = next((arg for arg in args if isinstance(arg, Tensor)), None)
        device = torch.device(kwargs.get("device") or ("cpu" if first is None else first.device))
        if "attention" in func.name() and device.type == "cpu":  # this kernel has no dropout
            return func(*args, **kwargs)
        if (overload := _overload_with_generator(func, len(args))) is not None:
            return overload(
                *args, **kwargs | {"generator": torch.Generator(device).manual_seed(self._seed())}
            )
        # A GPU's fused kernels take no generator, so the global seed is borrowed and put back.
        with _GLOBAL_SEED, torch.random.fork_rng([device] if device.type == "cuda" else []):
            seeded = torch.cuda.default_generators[device.index or 0] if device.type == "cuda" else torch
            seeded.manual_seed(self._seed())
            return func(*args, **kwargs)


def _overload_with_generator(func: Any, positional: int) -> Any:
    """The form of an operator that takes the same arguments and a generator, if there is one."""

    def names(overload: Any) -> list[str]:
        return [argument.name for argument in overload._schema.arguments]

    packet = func.overloadpacket
    for overload in (func, *(getattr(packet, name) for name in packet.overloads())):
        own = names(overload)
        if "generator" in own[positional:] and set(own) - {"generator"} == set(names(func)) - {"generator"}:
            return overload
    return None
