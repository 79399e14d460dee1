"""What Laplace and SWAG share: a Gaussian over some trained weights, passed through the linearised network.

A weight sample θ + δ predicts μ + Jδ, with J the mean's Jacobian (Immer et al., 2021). The network then runs
once for all T samples, and they share its factor and diagonal.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lrd.distributions.classes import with_background
from lrd.errors import LrdError
from lrd.posterior.combining import Draw
from lrd.posterior.dropout_mode import eval_copy
from lrd.posterior.methods import Posterior

Batch = tuple[Tensor, Tensor]
_MOST_EXAMPLES, _MOST_ENTRIES, _BATCH_SIZE, _BATCH_ENTRIES = 2048, 1 << 27, 32, 1 << 18
_CENTRE = "centre/"
LOGISTIC_STDDEV = 1.7  # Φ(x / 1.7) is nearly the logistic function


class Subset(NamedTuple):
    """At most 2,048 examples, spread evenly over the data, which are held in memory."""

    inputs: Tensor
    targets: Tensor
    total: int
    """How many the data has."""
    classes: int = 0
    """The logits of a pixel, if the targets are labels."""

    @classmethod
    def of(cls, batches: Iterable[Batch]) -> "Subset":
        kept: list[Batch] = []
        total, stride = 0, 1
        for inputs, targets in batches:
            for x, y in zip(inputs, targets, strict=True):
                if y.isinf().any():
                    raise LrdError("the targets have infinite entries; mark missing ones with NaN")
                if kept and (x.shape, y.shape) != (kept[0][0].shape, kept[0][1].shape):
                    raise LrdError("the inputs must share one shape, and so must the targets")
                if y.isnan().all():
                    continue
                if total % stride == 0:
                    kept.append((x.clone(), y.clone()))
                total += 1
                if len(kept) > min(_MOST_EXAMPLES, max(_MOST_ENTRIES // (x.numel() + y.numel()), 2)):
                    kept, stride = kept[::2], 2 * stride
        if not kept:
            raise LrdError("there is no example with a known target")
        return cls(torch.stack([x for x, _ in kept]), torch.stack([y for _, y in kept]), total)

    @property
    def batch_size(self) -> int:
        return min(max(_BATCH_ENTRIES // self.targets[0].numel(), 1), _BATCH_SIZE)

    def as_regression(self, drawn: Draw, target: Tensor) -> tuple[Tensor, Tensor]:
        """Errors in the mean's units, NaN where unknown, and the diagonal of a Gaussian that tells as much.

        A label is the sign of a noisy logit. It tells little where it is nearly certain, as in IRLS.
        """
        loc, diag = drawn.loc.detach(), drawn.cov_diag.detach()
        target = target.reshape(loc.shape).to(loc)
        if not self.classes:
            return loc - target, diag
        scale = diag.sqrt() / LOGISTIC_STDDEV
        logits = with_background(loc.unflatten(1, (self.classes, -1)), 1)
        temperature = scale.unflatten(1, (self.classes, -1)).mean(1, keepdim=True)
        chance = (logits / temperature).softmax(1)[:, -self.classes :].flatten(1)
        return 4 * scale * (chance - target), scale.square() / (chance * (1 - chance)).clamp_min(1e-6)

    def batches(self) -> list[Batch]:
        return list(zip(self.inputs.split(self.batch_size), self.targets.split(self.batch_size), strict=True))


def with_weights(network: nn.Module, weights: Mapping[str, Tensor]) -> tuple[nn.Module, list[Tensor]]:
    """A copy of the network in which only copies of `weights` take gradients, and those copies."""
    named = dict(network.named_parameters())
    if unknown := weights.keys() - named.keys():
        raise LrdError(f"the network has no weight named {min(unknown)}")
    own = {name: nn.Parameter(weights[name].detach().to(named[name], copy=True)) for name in weights}
    frozen = {name: nn.Parameter(weight.detach(), requires_grad=False) for name, weight in named.items()}
    replacements = {id(named[name]): weight for name, weight in (frozen | own).items()}
    return eval_copy(network, replacements), list(own.values())


def last_layer(network: nn.Module, x: Tensor) -> dict[str, Tensor]:
    """The weights of the last linear layer or convolution that the mean passes through."""
    named = {name: weight for name, weight in network.named_parameters() if weight.is_floating_point()}
    twin, weights = with_weights(network, named)
    order: list[nn.Module] = []
    for module in twin.modules():
        module.register_forward_hook(lambda ran, *_: order.append(ran))
    mean = twin(x[:1]).loc
    gradients = torch.autograd.grad(mean.sum(), weights, allow_unused=True) if mean.requires_grad else ()
    used = {
        id(w): name
        for name, w, gradient in zip(named, weights, gradients, strict=False)
        if gradient is not None
    }
    layers = [module for module in order if next(module.children(), None) is None] or order
    for layer in reversed(layers):
        own = [weight for weight in layer.parameters(recurse=False) if id(weight) in used]
        if matrices := [weight for weight in own if weight.ndim >= 2]:
            return {used[id(w)]: w.detach() for w in own if w.shape[:1] == matrices[0].shape[:1]}
    raise LrdError("the network's mean passes through no linear layer or convolution with a gradient")


class Jacobian:
    """Multiplies by the Jacobian of `output` with respect to `weights`, without running the network again."""

    def __init__(self, output: Tensor, weights: Sequence[Tensor]) -> None:
        # Jᵀu is linear in u, so its own gradient in u, along δ, is Jδ.
        self._u = torch.zeros_like(output, requires_grad=True)
        pulled = torch.autograd.grad(output, weights, self._u, create_graph=True, allow_unused=True)
        self._pulled = {n: part for n, part in enumerate(pulled) if part is not None and part.requires_grad}

    def times(self, steps: Sequence[Tensor]) -> Tensor:
        along = [steps[number] for number in self._pulled]
        return torch.autograd.grad(list(self._pulled.values()), self._u, along, retain_graph=True)[0]


class Linearised(Posterior):
    """A subclass fills `state` by `estimate`, and draws steps away from the centre by `step`."""

    shares_covariance = True
    _cached: tuple[dict[str, Tensor], tuple[nn.Module, list[Tensor]]] | None = None

    @property
    def centre(self) -> dict[str, Tensor]:
        """The mean of the weights that vary, by name."""
        if not self.state:
            raise LrdError(f"the {self.method} posterior has not been fitted")
        return {key.removeprefix(_CENTRE): self.state[key] for key in sorted(self.state) if _CENTRE in key}

    def _at_centre(self) -> tuple[nn.Module, list[Tensor]]:
        """The copy is cached until `state` is replaced, as it is by a move to another device."""
        if self._cached is None or self._cached[0] is not self.state:
            with torch.inference_mode(False):
                self._cached = self.state, with_weights(self.networks[0].differentiable(), self.centre)
        return self._cached[1]

    def fit(self, batches: Iterable[Batch]) -> None:
        self.fit_to(Subset.of(batches))

    def fit_to(self, subset: Subset, every_layer: bool = False) -> None:
        network = self.networks[0].differentiable()
        task = self.networks[0].task
        subset = subset._replace(classes=task.classes if task.likelihood.has_labels else 0)
        with torch.enable_grad():
            chosen = dict(network.named_parameters()) if every_layer else last_layer(network, subset.inputs)
            chosen = {name: chosen[name] for name in sorted(chosen)}
            twin, weights = with_weights(network, chosen)
            state = self.estimate(twin, weights, subset, torch.Generator().manual_seed(0))
        state |= {_CENTRE + name: weight.detach() for name, weight in zip(chosen, weights, strict=True)}
        if not all(tensor.isfinite().all() for tensor in state.values()):
            raise LrdError(f"the {self.method} posterior is not finite; do the inputs have NaN?")
        self.state = state

    def estimate(
        self, network: nn.Module, weights: list[Tensor], subset: Subset, generator: torch.Generator
    ) -> dict[str, Tensor]:
        """What `step` needs. `weights` are left at the centre."""
        raise NotImplementedError

    def step(self, like: Sequence[Tensor], generator: torch.Generator) -> list[Tensor]:
        """One δ, in the shapes of the weights."""
        raise NotImplementedError

    def draws(self, x: Tensor, count: int, generator: torch.Generator) -> Iterator[Draw]:
        with torch.inference_mode(False), torch.enable_grad():
            twin, weights = self._at_centre()
            at_centre = twin(x[None].clone())
            jacobian = Jacobian(at_centre.loc, weights)
            changes = torch.cat([jacobian.times(self.step(weights, generator)) for _ in range(count)])
        loc, covariance = at_centre.loc.detach(), at_centre[1:4]
        shared = (
            None if part is None else part.detach().expand(count, *part.shape[1:]) for part in covariance
        )
        yield Draw._make([loc + changes - changes.mean(0), *shared])  # centred, so the mean is the network's

    def expected(self, x: Tensor) -> Draw:
        return self._at_centre()[0](x[None])


def normal_like(tensor: Tensor, generator: torch.Generator) -> Tensor:
    return torch.randn(tensor.shape, generator=generator).to(tensor)
