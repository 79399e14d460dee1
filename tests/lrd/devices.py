"""The devices that tests run on: each one that is present, and a stand-in that is as strict as a GPU."""

import warnings
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from lightning_fabric.strategies import SingleDeviceStrategy
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from lrd.distributions import density

CPU, CUDA = torch.device("cpu"), torch.device("cuda", 0)
STAND_IN = torch.device("hpu", 0)  # a name that torch knows, and for which it has no special case
DEVICES = {"cpu": CPU, "stand-in": STAND_IN} | ({"cuda": CUDA} if torch.cuda.is_available() else {})
_current = [CPU]


def current():
    return _current[-1]


def placed(*tensors):
    """The tensors on the device under test."""
    moved = tuple(tensor.to(current()) for tensor in tensors)
    return moved[0] if len(moved) == 1 else moved


def _on_host(tree):
    return tree_map_only(Tensor, lambda tensor: tensor.detach().cpu(), tree)


def assert_close(actual, expected, **options):
    """As torch's, wherever the tensors are."""
    torch.testing.assert_close(_on_host(actual), _on_host(expected), **options)


def assert_allclose(actual, expected, **options):
    """As NumPy's, wherever the tensors are."""
    np.testing.assert_allclose(_on_host(actual), _on_host(expected), **options)


def generators(seed):
    """One on the CPU, and one on a real device."""
    return [torch.Generator(device).manual_seed(seed) for device in {CPU, current()} - {STAND_IN}]


def _storage(tensor):
    return torch.func.debug_unwrap(tensor).untyped_storage()


def _is_away(tensor):
    return hasattr(_storage(tensor), "on_stand_in")


def _tensors(*trees):
    return [leaf for leaf in tree_leaves(trees) if isinstance(leaf, Tensor)]


_READS = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "equal", "nonzero", "numpy"}
_MAY_MIX = {"copy_", "expand_as", "view_as", "reshape_as", "_has_compatible_shallow_copy_type", "__set__"}


class StandIn(TorchFunctionMode):
    """Marks some of the CPU's memory as another device's, refuses to mix the two, and counts the waits."""

    waits = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        if name == "__get__" and function.__self__ is Tensor.device:
            return STAND_IN if _is_away(args[0]) else CPU
        if function is torch.ops.lrd.density and _is_away(args[0]):
            return self._density(*args)
        if name in ("to", "cpu"):
            return self._moved(name, args, kwargs)
        if name == "_parse_to":
            return function(*args, **kwargs)
        given = _tensors(args, kwargs)
        away = any(map(_is_away, given))
        if away:
            self._check(name, args, kwargs, given)
        if kwargs.get("device") is not None and torch.device(kwargs["device"]).type != "meta":
            away, kwargs["device"] = torch.device(kwargs["device"]).type == STAND_IN.type, CPU
            if away and name in ("tensor", "as_tensor"):
                self.waits += 1
                return self._marked(function(*args, **kwargs).clone())
        if away and "generator" in kwargs and kwargs["generator"] is not None:
            raise RuntimeError(f"{name} has a generator on the CPU, but draws on the device")
        result = function(*args, **kwargs)
        return self._marked(result, given) if away and name not in _MAY_MIX else result

    def _density(self, *args):
        """Torch hides what happens inside an operator, so it also runs in the open, with its gradient's."""
        with self, torch.no_grad():
            opened = density._density(*args)
            if not opened[-1]:
                density._gradients(*opened[:2], *args[:5], *opened[3:])
        result = torch.ops.lrd.density(*args)
        for tensor, twin in zip(result, opened, strict=True):
            if _is_away(twin):
                self._marked(tensor)
        return result

    def _check(self, name, args, kwargs, given):
        self.waits += name in _READS
        if name in ("numpy", "__array__") and not kwargs.get("force"):
            raise TypeError("NumPy cannot read a tensor on the device")
        if name in ("__getitem__", "__setitem__"):  # an index may be on the CPU, and so may new values
            indices = _tensors(args[1])
            self.waits += any(index.dtype == torch.bool or not _is_away(index) for index in indices)
            if not _is_away(args[0]) and any(_is_away(index) and index.ndim for index in indices):
                raise RuntimeError("a tensor on the CPU has an index on the device")
        elif name not in _MAY_MIX and any(tensor.ndim and not _is_away(tensor) for tensor in given):
            raise RuntimeError(f"{name} has tensors both on the CPU and on the device")

    def _moved(self, name, args, kwargs):
        tensor, others = args[0], list(args[1:])
        copy = kwargs.pop("copy", False)
        if others and isinstance(others[0], Tensor):
            device, dtype = STAND_IN if _is_away(others[0]) else CPU, others[0].dtype
        else:
            device, dtype, *_ = (CPU, None) if name == "cpu" else torch._C._nn._parse_to(*others, **kwargs)
        away = _is_away(tensor) if device is None else device.type == STAND_IN.type
        crosses = away != _is_away(tensor)
        self.waits += crosses
        layout = kwargs.get("memory_format") or torch.preserve_format
        result = tensor.to(dtype or tensor.dtype, copy=copy or crosses, memory_format=layout)
        return self._marked(result) if away else result

    @staticmethod
    def _marked(result, inputs=()):
        """All that comes of the device's tensors is on it, but for views of the CPU's."""
        old = {id(_storage(tensor)) for tensor in inputs}
        for tensor in _tensors(result):
            if id(_storage(tensor)) not in old:
                _storage(tensor).on_stand_in = True
        return result


_stand_in = StandIn()


@contextmanager
def using(device):
    """Makes it the device under test, on which Fabric also trains."""
    _current.append(device)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SingleDeviceStrategy, "root_device", property(lambda _: device))
        patch.setattr("lightning_fabric.accelerators.CPUAccelerator.setup_device", lambda *_: None)
        patch.setattr("torch.cuda.is_available", lambda: device == CUDA)
        patch.setattr(torch.backends.cudnn, "allow_tf32", False)  # the tolerances are float32's
        try:
            if device == STAND_IN:
                with _stand_in:
                    yield device
            else:
                yield device
        finally:
            _current.pop()


def waits_in(call):
    """How often the host waits for the device under test."""
    if current() == STAND_IN:
        before = _stand_in.waits
        call()
        return _stand_in.waits - before
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            call()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    return sum("synchronizing CUDA operation" in str(warning.message) for warning in caught)
