"""A user's own network, or any function, run without changing it."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from lrd.distributions import checks
from lrd.errors import LrdError
from lrd.families.outputs import prediction_in
from lrd.posterior.dropout_mode import eval_copy

_FAILURES = (RuntimeError, TypeError, ValueError, AttributeError, IndexError)


class Frozen:
    """Runs a network in eval mode, on its own device and in its own type. It is not saved with a head."""

    def __init__(self, network: Callable[[Tensor], Any]) -> None:
        if not callable(network):
            raise LrdError(f"the network must be a module or a function, not a {type(network).__name__}")
        self.network: Callable[[Any], Any] = eval_copy(network)
        self._takes_numpy = False

    def run(self, x: Tensor) -> Any:
        """A function that fails on a tensor is given a NumPy array, which other frameworks' models want."""
        if self._takes_numpy:
            return self.network(x.numpy(force=True).copy())
        given = as_the_network_takes(self.network, x)
        try:
            return self.network(given)
        except _FAILURES as error:
            if not isinstance(self.network, nn.Module):
                with suppress(*_FAILURES):
                    output = self.network(x.numpy(force=True).copy())
                    self._takes_numpy = True
                    return output
            batch = f"a {given.dtype} tensor of shape {tuple(x.shape)}"
            raise LrdError(f"the network failed on a batch of inputs, {batch}: {error}") from error

    @staticmethod
    def mean_in(output: Any, count: int, shape: tuple[int, ...]) -> Tensor:
        """The (count, *shape) prediction in an output, in at least float32."""
        entries = count * math.prod(shape)
        mean = checks.as_real("the network's output", prediction_in(output, entries))
        one_is_flat = (
            mean.shape[:1] == (count,) and mean.numel() == entries and (mean.ndim == 2 or len(shape) == 1)
        )
        if not (one_is_flat or checks.same_layout(mean.shape, (count, *shape))):
            raise LrdError(
                f"the network gave shape {tuple(mean.shape)} for {count} input(s), but a target has shape "
                f"{shape}; wrap it in a function that returns the targets' shape"
            )
        return mean.reshape(count, *shape).to(checks.common_dtype(mean))

    @torch.no_grad()
    def __call__(self, x: Tensor, shape: tuple[int, ...]) -> Tensor:
        return self.mean_in(self.run(x), len(x), shape).detach()


def as_the_network_takes(network: Callable[[Tensor], Any], x: Tensor) -> Tensor:
    """A copy of the inputs on the network's device, and in its type unless they are whole numbers."""
    weights = network.parameters() if isinstance(network, nn.Module) else ()
    like = next((weight for weight in weights if weight.is_floating_point()), x)
    return x.to(like.device, like.dtype if x.is_floating_point() else x.dtype, copy=True)
