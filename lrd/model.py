"""A trained model: a task, a trunk, a head and a way to draw weights."""

import copy
import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

import torch
from torch import Tensor, nn

from lrd.data.rows import examples_in, rows_of
from lrd.distributions.calibration import Calibration
from lrd.distributions.familiarity import Descriptions, Familiarity
from lrd.distributions.gaussian import LowRankGaussian
from lrd.errors import LrdError, require_count
from lrd.network import Network
from lrd.posterior import Dropout, Posterior
from lrd.posterior.base import AnyDraw
from lrd.posterior.folding import Folded, fold
from lrd.posterior.uncertainty import Rank, Uncertainty, stack
from lrd.tasks import Task

HEADS = ("low-rank", "diagonal")
MAX_SAMPLES = 1024


class HasParts(Protocol):
    """What a model is made of beside its networks. A training recipe names both."""

    @property
    def task(self) -> Task: ...

    @property
    def posterior(self) -> type[Posterior]: ...


class Parts(NamedTuple):
    task: Task
    posterior: type[Posterior]


class Model:
    """Trained networks for one task. Predicting changes nothing, so threads can share a model."""

    def __init__(self, recipe: HasParts, networks: Sequence[Network], card: Mapping[str, Any]) -> None:
        self.task, self.card = recipe.task, card
        self.networks = list(networks)
        self.posterior = recipe.posterior(self.networks)
        self.calibration = (
            Calibration.from_json(card["calibration"]) if "calibration" in card else Calibration()
        )
        self.familiarity: Familiarity | None = None
        """What its training inputs were like, if that has been fitted."""

    @classmethod
    def from_parts(
        cls, task: Task, trunk: nn.Module, head: nn.Module, posterior: type[Posterior] = Dropout
    ) -> "Model":
        """A model of your own trained modules, which it shares and puts in eval mode."""
        return cls(Parts(task, posterior), [Network(task, trunk, head).eval()], {})

    def __repr__(self) -> str:
        return f"Model({self.task.kind}, input_shape={self.task.input_shape}, method={self.method!r})"

    @property
    def method(self) -> str:
        """The name of its way to draw weights."""
        return self.posterior.method

    @property
    def device(self) -> torch.device:
        return next(self.networks[0].parameters()).device

    def digest(self) -> str:
        """A short hash of the weights, which ties a measurement to the model that it was made on."""
        weights = [weight for network in self.networks for weight in network.parameters()]
        tensors = weights + [self.posterior.state[name] for name in sorted(self.posterior.state)]
        return hashlib.sha256(b"".join(t.numpy(force=True).tobytes() for t in tensors)).hexdigest()[:16]

    def to(self, device: torch.device | str) -> "Model":
        """Move the networks to a device. Predictions are then made and returned there."""
        for network in self.networks:
            network.to(device)
        self.posterior.state = {name: tensor.to(device) for name, tensor in self.posterior.state.items()}
        return self

    def sized_for(self, x: Any) -> Self:
        """Itself; or, if its task takes pictures of any size, a twin for the size of `x`."""
        task = self.task.for_input(x)
        if task is self.task:
            return self
        twin = copy.copy(self)
        twin.task, twin.networks = task, [copy.copy(network) for network in self.networks]
        for network in twin.networks:
            network.task = task
        twin.posterior = copy.copy(self.posterior)
        twin.posterior.networks = twin.networks
        return twin

    def with_calibration(self, calibration: Calibration) -> Self:
        """A model that shares these weights."""
        twin = copy.copy(self)
        twin.calibration, twin.card = calibration, {**self.card, "calibration": calibration.to_json()}
        return twin

    def calibrated(self, inputs: Any, targets: Any = None, **options: Any) -> Self:
        """A model with the same mean, whose spread and intervals fit examples that it was not trained on.

        They are arrays with one example a row, or a `Dataset` or `DataLoader` of pairs alone. `options` go to
        `predict`, and should be those that you will predict with.
        """
        # Scoring builds on models.
        from lrd.scoring.calibration import calibrate
        from lrd.scoring.masks import calibrate_areas

        plain = self.with_calibration(Calibration())
        pairs = (
            (plain.predict(x, **options).joint, self.task.for_input(x).checked_target(y))
            for x, y in examples_in(inputs, targets)
        )
        return self.with_calibration(
            calibrate(pairs) if self.task.has_real_targets else calibrate_areas(pairs)
        )

    def novelty(self, x: Tensor, **options: Any) -> float:
        """How unlike the training inputs one input's visible pixels are. Larger is less familiar.

        `familiarity.share_below` places the score among held-out inputs'. A photo model takes a `mask`.
        """
        if self.familiarity is None:
            raise LrdError(
                "this model has not seen what its inputs are like; call with_novelty(inputs) first"
            )
        return float(self.familiarity.scores(self.describe([x], **options)))

    def with_novelty(self, inputs: Iterable[Tensor], held_out: Iterable[Tensor] | None = None) -> Self:
        """A model that shares these weights, and whose `novelty` takes `inputs` as the familiar ones.

        `held_out` inputs, best ones that it was not trained on, set the scale. By default every fourth does.
        """
        described, twin = self.describe(inputs), copy.copy(self)
        if held_out is not None:
            twin.familiarity = Familiarity.fit(described, self.describe(held_out))
        else:
            twin.familiarity = Familiarity.fit_holding_out(described)
        return twin

    @torch.no_grad()
    def describe(self, inputs: Iterable[Tensor], **options: Any) -> Descriptions:
        """The numbers and vectors that `novelty` judges by, with a row for each input."""
        each = [self._describe_one(x, **options) for x in inputs]
        if not each:
            raise LrdError("there are no inputs")
        return {name: torch.cat([one[name] for one in each]).cpu() for name in each[0]}

    def _describe_one(self, x: Tensor) -> Descriptions:
        sized = self.sized_for(x)
        return sized.networks[0].describe(sized.task.checked(x, self.device)[None], self.task)

    def save(self, folder: Path | str) -> None:
        """Write a folder that `lrd.load` reads."""
        from lrd.storage.models import save  # storage builds on models

        save(self, Path(folder))

    def predict(
        self,
        x: Tensor,
        samples: int = 64,
        rank: Rank = 64,
        seed: int = 0,
        *,
        head: str = "low-rank",
        update_diagonal: bool = True,
        expected_weights: bool = False,
        exact: bool | None = None,
    ) -> Uncertainty:
        """The distribution of the predicted entries, in row-major order, for one (C, H, W) input in 0..1.

        Args:
            x: may also have its channels last, or be uint8 in 0..255. A batch of inputs gives a batch.
            samples: T. An ensemble gives at most one for each member, and the method "none" gives one.
            rank, update_diagonal: see `combine`.
            head: "diagonal" is the baseline of Kendall and Gal (2017), which has no correlations at all.
            expected_weights: take the aleatoric part from one pass with the expected weights.
            exact: True holds all T factors for one joint SVD, and False folds each in as it comes, so that
                memory follows the rank. By default they are held if they take at most 128 MB.
        """
        if head not in HEADS:
            raise LrdError(f"unknown head {head!r}; choose from {', '.join(HEADS)}")
        rank = 0 if head == "diagonal" else rank
        if self.task.is_batch(x):
            options: dict[str, Any] = {"head": head, "expected_weights": expected_weights, "exact": exact}

            def each(rank: Rank, update: bool) -> Iterator[Uncertainty]:
                return (
                    self.predict(one, samples, rank, seed, update_diagonal=update, **options)
                    for one in rows_of(x)
                )

            return stack(each, rank, update_diagonal)
        low_rank, diagonal = self.predict_both(
            x, samples, seed, expected_weights, rank=rank, update_diagonal=update_diagonal, exact=exact
        )
        return diagonal if head == "diagonal" else low_rank

    def predict_both(
        self,
        x: Tensor,
        samples: int = 64,
        seed: int = 0,
        expected_weights: bool = False,
        *,
        rank: Rank = None,
        update_diagonal: bool = True,
        exact: bool | None = None,
    ) -> tuple[Uncertainty, Uncertainty]:
        """The LR+D head's prediction and the diagonal head's, from the same passes."""
        if (sized := self.sized_for(x)) is not self:
            options: dict[str, Any] = {"rank": rank, "update_diagonal": update_diagonal, "exact": exact}
            return sized.predict_both(x, samples, seed, expected_weights, **options)
        # Over logits the expected weights' covariance serves, as in Zepf et al. (2023), and is far smaller.
        over_logits = not self.task.has_real_targets and self.posterior.has_expected_weights
        means_only = expected_weights or self.posterior.shares_covariance or over_logits
        expected = self.predict_expected(x) if means_only else None
        low_rank, diagonal = self._fold_weight_samples(
            x, samples, seed, rank, update_diagonal, exact, means_only
        )
        if expected is not None:
            low_rank, diagonal = low_rank.with_aleatoric(expected[0]), diagonal.with_aleatoric(expected[1])
        return self.task.interpret(replace(low_rank, calibration=self.calibration)), self.task.interpret(
            diagonal
        )

    @torch.no_grad()
    def predict_expected(self, x: Tensor) -> tuple[LowRankGaussian, LowRankGaussian]:
        """The LR+D head's and the diagonal head's Gaussian from one pass with the expected weights."""
        sized = self.sized_for(x)
        drawn = sized.posterior.expected(sized.task.checked(x, self.device))
        low_rank = LowRankGaussian(drawn.loc[0], drawn.cov_factor[0], drawn.cov_diag[0])
        if drawn.baseline_diag is None:
            return low_rank, low_rank.independent()
        return low_rank, LowRankGaussian(low_rank.loc, low_rank.cov_factor[:, :0], drawn.baseline_diag[0])

    def _fold_weight_samples(
        self,
        x: Tensor,
        samples: int,
        seed: int,
        rank: Rank,
        update_diagonal: bool,
        exact: bool | None,
        means_only: bool,
    ) -> Folded:
        x = self.task.checked(x, self.device)
        require_count("samples", samples, 1)
        require_count("seed", seed)
        count = self.posterior.count(samples)
        if count > MAX_SAMPLES:
            raise LrdError(f"{samples} samples are too many: the limit is {MAX_SAMPLES}")

        @torch.no_grad()
        def draws() -> Iterator[AnyDraw]:
            generator = torch.Generator().manual_seed(int(seed) % 2**63)
            for drawn in self.posterior.draws(x, count, generator):
                # Copies, since a view would keep the whole of the head's output alive.
                yield (drawn[0].clone(), drawn[1][..., :0].clone(), drawn[2]) if means_only else drawn

        return fold(draws, count, rank, update_diagonal, exact)
