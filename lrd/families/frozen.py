"""A user's own network, or any function, run without changing it."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from lrd.data.signature import FAILURES, as_the_network_takes
from lrd.distributions import checks
from lrd.errors import LrdError
from lrd.families.outputs import prediction_in
from lrd.posterior.dropout_mode import eval_copy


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
        try:
            return output_for(self.network, x)
        except LrdError:
            if not isinstance(self.network, nn.Module):
                with suppress(*FAILURES):
                    output = self.network(x.numpy(force=True).copy())
                    self._takes_numpy = True
                    return output
            raise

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


def output_for(network: Callable[[Tensor], Any], x: Tensor) -> Any:
    """A Hugging Face segmenter's coarse logits are enlarged to the input's size, as its own loss does."""
    try:
        output = network(as_the_network_takes(network, x))
    except FAILURES as error:
        batch = f"a {x.dtype} tensor of shape {tuple(x.shape)}"
        raise LrdError(f"the network failed on a batch of inputs, {batch}: {error}") from error
    if type(output).__name__ == "SemanticSegmenterOutput" and x.ndim == 4:
        return functional.interpolate(output.logits, x.shape[2:], mode="bilinear")
    return output
