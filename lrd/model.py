"""A trained model of any family: its networks, a way to draw their weights, and what was fitted after."""

import copy
import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor, nn

from lrd.data import files
from lrd.data.masks import with_labels
from lrd.data.rows import inputs_in
from lrd.data.signature import Signature, read_examples
from lrd.distributions.calibration import UNCALIBRATED, Calibration
from lrd.distributions.gaussian import LowRankGaussian
from lrd.distributions.mixture import LowRankMixture
from lrd.errors import LrdError
from lrd.network import BaseNetwork, Network
from lrd.posterior.combining import Heads, Parts, Rank
from lrd.posterior.methods import Dropout, Posterior, PredictOptions, RankOrAuto
from lrd.scoring.calibration import calibrate
from lrd.scoring.familiarity import fit_detector, scores_of, shows_hidden_box
from lrd.scoring.novelty import NoveltyDetector, NoVerdict
from lrd.storage.folders import CARD
from lrd.storage.models import StoredModel, folder_of, read_model, write_model
from lrd.storage.predictions import Prediction
from lrd.storage.shipped import sample_photographs
from lrd.tasks import Task
from lrd.uncertainty import Uncertainty

HEADS = ("low-rank", "diagonal")


class Model:
    """Trained networks for one task, from `load`, `train`, `fit`, `from_dropout` or `from_ensemble`.

    Its `posterior` holds the networks and draws their weights, `task` says what they predict, and `card` is
    the dictionary of how they were made. `familiarity` is its novelty detector, if it has one:
    `familiarity.share_below(score)` is the share of held-out inputs with a lower `novelty`, and
    `familiarity.checks` its AUC against each kind of unfamiliar input. Predicting changes nothing, so threads
    can share a model.
    """

    def __init__(self, posterior: Posterior, card: Mapping[str, Any] | None = None) -> None:
        """`posterior` holds the networks, which are each a `BaseNetwork`."""
        self.posterior, self.card = posterior, card or {}
        self.task: Task = self.networks[0].task
        self.signature = Signature.from_json(self.card.get("signature"))
        """The names of its inputs and outputs, if they are more than one plain array each."""
        self.calibration = Calibration.from_json(self.card.get("calibration"))
        self.baseline_calibration = Calibration.from_json(self.card.get("baseline_calibration"))
        """That of the diagonal head."""
        self.familiarity: NoveltyDetector | None = None
        """What its training inputs were like, if that has been fitted."""

    @classmethod
    def from_parts(
        cls, task: Task, trunk: nn.Module, head: nn.Module, posterior: type[Posterior] = Dropout
    ) -> "Model":
        """A model of your own trained modules for a `task`, which it shares and puts in eval mode.

        `trunk` is a `Trunk`, or any module that keeps the image's size. `head` maps its features to (mean,
        cov_factor, cov_diag). `posterior` is the class that draws the weights, by default MC dropout.
        """
        return cls(posterior([Network(task, trunk, head).eval()]))

    def __repr__(self) -> str:
        return f"Model({self.task.kind}, input_shape={self.task.input_shape}, method={self.method!r})"

    @property
    def networks(self) -> list[BaseNetwork]:
        """Its networks: an ensemble's members, or else one."""
        return cast(list[BaseNetwork], list(self.posterior.networks))

    @property
    def method(self) -> str:
        """The name of its way to draw weights."""
        return self.posterior.method

    @property
    def device(self) -> torch.device:
        """Where its weights are."""
        return self.networks[0].device

    def digest(self) -> str:
        """A short hash of the weights, which ties a measurement to the model that it was made on."""
        weights = [weight for network in self.networks for weight in network.parameters()]
        tensors = weights + [self.posterior.state[name] for name in sorted(self.posterior.state)]
        return hashlib.sha256(b"".join(t.numpy(force=True).tobytes() for t in tensors)).hexdigest()[:16]

    def to(self, device: torch.device | str) -> "Model":
        """Move the networks to a `device`, where predictions are then made, and return this model."""
        for network in self.networks:
            network.to(device)
        self.posterior.state = {name: tensor.to(device) for name, tensor in self.posterior.state.items()}
        return self

    def save(
        self, folder: Path | str, *, example: tuple[Any, Any] | None = None, overwrite: bool = False
    ) -> None:
        """Write a `folder` that `load` reads. It holds none of your examples, unless you give one.

        `example` is an input and its target, which are stored with their prediction for the app to open.
        Another model or an interrupted run in the folder is replaced only with `overwrite=True`. A network of
        your own is not stored, so `load` needs it again.
        """
        novelty = {} if self.familiarity is None else self.familiarity.tensors
        prediction = None if example is None else Prediction.of(self, *example).to_bytes()
        stored = StoredModel(self.card, self.networks, self.posterior, novelty)
        write_model(Path(folder), stored, prediction, overwrite)

    # Predicting.

    def predict(
        self,
        x: Any,
        samples: int = 64,
        rank: RankOrAuto = "auto",
        seed: int = 0,
        *,
        head: str = "low-rank",
        update_diagonal: bool = True,
        expected_weights: bool = False,
        exact: bool | None = None,
        mask: Tensor | None = None,
        max_pixels: int | None = None,
    ) -> Uncertainty:
        """The `Uncertainty` for one input `x`, or for a batch of one size.

        A picture is (C, H, W) in 0..1; it may also have its channels last, or be uint8. Your own network's
        several inputs are a tuple or a dictionary. `samples` is the number T of weight samples, up to 1,024
        and to an ensemble's size, and `seed` decides them. `rank` and `update_diagonal` are as for `combine`;
        "auto" is 64, or more if the model needs more. `head="diagonal"` gives the baseline with no
        correlations, and `expected_weights` takes the aleatoric part from one pass with the mean weights.

        `exact=True` holds all T factors for one joint SVD, and `exact=False` folds each in as it comes, so
        that memory follows the rank. By default they are held if they take at most 128 MB.

        A photo model's distribution covers a copy of at most `max_pixels`, by default 1024×768. For
        photo-inpainting, `mask` is (H, W) and true where the picture is unknown; NaN pixels say the same.
        """
        if head not in HEADS:
            raise LrdError(f"unknown head {head!r}; choose from {', '.join(HEADS)}")
        rank = 0 if head == "diagonal" else self.posterior.chosen_rank(rank)
        options = PredictOptions(samples, rank, seed, update_diagonal, expected_weights, exact)
        return self._bound_to(x)._predict(x, options, mask, max_pixels)[HEADS.index(head)]

    def predict_both(
        self, x: Any, *, rank: Rank = None, mask: Any = None, max_pixels: Any = None, **options: Any
    ) -> tuple[Uncertainty, Uncertainty]:
        """The LR+D head's prediction for `x` and the diagonal head's, from the same passes.

        `mask`, `max_pixels` and other `options` are as for `predict`, but `rank` keeps all columns by
        default.
        """
        return self._bound_to(x)._predict(x, PredictOptions(rank=rank, **options), mask, max_pixels)

    @torch.no_grad()
    def predict_expected(self, x: Any) -> tuple[LowRankGaussian, LowRankGaussian]:
        """Both heads' uncalibrated Gaussians for one input `x`, from one pass with the mean weights."""
        model = self._bound_to(x)
        model._require_single(x, "predict_expected")
        x, task = model._checked(x)
        return model._posterior_for(task).expected_gaussians(x)

    def predict_mixture(self, x: Any, samples: int = 64, seed: int = 0) -> LowRankMixture:
        """A mixture model's uncalibrated mixture alone; `x`, `samples` and `seed` are as for `predict`."""
        if (mixture := self.predict(x, samples, None, seed).parts.mixture) is None:
            raise LrdError(f"the method {self.method} predicts one Gaussian, and no mixture")
        return mixture

    @property
    def _unbound(self) -> Callable[..., Any] | None:
        """The user's network, as long as it is not known what inputs that takes."""
        return None if self.signature.parts else self.networks[0].users_network

    def _bound_to(self, x: Any) -> "Model":
        """A model of modules that have seen no example takes inputs like `x`. Any other stays as it is."""
        network = self._unbound
        return self if network is None else self._taking(Signature.by_trial(network, x))

    def _taking(self, signature: Signature) -> "Model":
        variant = copy.copy(self)
        variant.posterior = self.posterior.with_networks([own.taking(signature) for own in self.networks])
        variant.signature, variant.card = signature, {**self.card, "signature": signature.to_json()}
        return variant

    def _checked(
        self, x: Any, mask: Tensor | None = None, max_pixels: int | None = None
    ) -> tuple[Tensor, Task]:
        """One input as the networks take it, and the task of its prediction."""
        x = self.task.checked(self._one(x, mask), self.device)
        return x, self.networks[0].task_for(x, max_pixels)

    def _posterior_for(self, task: Task) -> Posterior:
        if task is self.task:
            return self.posterior
        return self.posterior.with_networks([network.for_task(task) for network in self.networks])

    def _predict(
        self, x: Any, options: PredictOptions, mask: Tensor | None, max_pixels: int | None
    ) -> tuple[Uncertainty, Uncertainty]:
        limit = self.posterior.max_samples
        if limit is not None and self.posterior.count(options.samples) > limit:
            raise LrdError(f"{options.samples} samples are too many: the limit is {limit}")
        # Over logits the expected weights' covariance serves, as in Zepf et al. (2023), and is far smaller.
        if self.task.likelihood.has_labels and self.posterior.has_expected_weights:
            options = replace(options, expected_weights=True)

        members = self.signature.members(x, self.task.is_batch)
        is_batch = members is not None
        inputs = [self._checked(one, mask, max_pixels) for one in ([x] if members is None else members)]
        if not inputs:
            raise LrdError("the batch holds no input")
        task = inputs[0][1]
        field = self.signature.output_field(x, members, task.field, task.result_shape)
        x = inputs[0][0]
        if any(own.shape != x.shape or own_task != task for own, own_task in inputs):
            raise LrdError("the inputs of a batch must share one size and one mask; predict these one by one")
        x = torch.stack([own for own, _ in inputs]) if is_batch else x
        posterior = self._posterior_for(task)

        @torch.no_grad()
        def heads(rank: Rank, update_diagonal: bool) -> Heads:
            chosen = replace(options, rank=rank, update_diagonal=update_diagonal)
            return _predict_batch(posterior, x, chosen) if is_batch else posterior.predict(x, chosen)

        low_rank, diagonal = heads(options.rank, options.update_diagonal)
        return (
            Uncertainty(
                low_rank,
                options.rank,
                options.update_diagonal,
                self.calibration,
                task,
                x,
                predict_again=lambda *settings: heads(*settings).low_rank,
                field=field,
            ),
            Uncertainty(diagonal, 0, True, self.baseline_calibration, task, x, field=field),
        )

    # Variants, which share its weights.

    def with_calibration(self, calibration: Calibration, baseline: Calibration = UNCALIBRATED) -> "Model":
        """The same weights under another model's `calibration`, with `baseline` for the diagonal head."""
        variant = copy.copy(self)
        variant.calibration, variant.baseline_calibration = calibration, baseline
        stored = {"calibration": calibration.to_json(), "baseline_calibration": baseline.to_json()}
        variant.card = {**self.card, **stored}
        return variant

    def uncalibrated(self) -> "Model":
        """The model with the spread that its networks give, as in the paper."""
        return self.with_calibration(UNCALIBRATED)

    def calibrated(
        self,
        inputs: Any,
        targets: Any = None,
        *,
        rank: RankOrAuto = "auto",
        one_scale: bool = False,
        **options: Any,
    ) -> "Model":
        """A model with the same mean, whose spread, tails and intervals fit examples that it has not seen.

        `inputs` and `targets` are two or more examples, in any form that `fit` takes. `rank` and `options` go
        to `predict`, and should be those that you will predict with. `one_scale` scales the factor and the
        diagonal alike, so that every rank has the same variances.
        """
        network = self._unbound
        signature, pairs = read_examples(inputs, targets, network, self.signature, pack=False)
        model = self if network is None else self._taking(signature)
        plain = model.uncalibrated()
        plain.signature = signature if signature.for_card() else model.signature
        options.pop("head", None)
        examples = (
            (*plain.predict_both(x, rank=self.posterior.chosen_rank(rank), **options), y)
            for x, y in (with_labels(iter(pairs)) if self.task.likelihood.has_labels else pairs)
        )
        return model.with_calibration(*calibrate(examples, one_scale=one_scale))

    def without_trunk(self) -> "Model":
        """The same head with its pretrained trunk's features hidden. It needs no download, but does worse."""
        if not self.card.get("training", {}).get("trunk_dropout"):
            raise LrdError(f"this {self.task.kind} model was not trained to do without its trunk")
        variant = copy.copy(self)
        variant.posterior = self.posterior.with_networks([own.without_trunk() for own in self.networks])
        variant.card = {**self.card, "without_trunk": True}
        return variant

    def with_novelty(self, inputs: Any, held_out: Any = None) -> "Model":
        """A model whose `novelty` takes `inputs` as the familiar ones: a batch, a data set or any iterable.

        `held_out` inputs, best ones that it was not trained on, set the scale. By default every fourth does.
        It needs 8 or more of each.
        """
        familiar = inputs_in(inputs)
        variant = copy.copy(self._bound_to(familiar) if familiar else self)

        def packed(examples: list[Any]) -> Iterator[Any]:
            return (variant._one(variant.signature.without_target(one)) for one in examples)

        others = None if held_out is None else packed(inputs_in(held_out))
        variant.familiarity = fit_detector(
            variant.networks[0], packed(familiar), others, sample_photographs()
        )
        return variant

    # Novelty.

    def novelty(self, x: Any, *, mask: Tensor | None = None) -> float:
        """How unlike the training inputs the visible pixels of one input `x` are. Larger is less familiar.

        `familiarity.share_below` places the score among held-out inputs'. `mask` is as for `predict`.
        """
        self._require_single(x, "novelty")
        return float(scores_of(self.networks[0], self._detector, [self._one(x, mask)]))

    def is_unfamiliar(self, x: Any, *, mask: Tensor | None = None) -> bool:
        """Whether one input `x` is more unusual than 95 % of held-out ones. `mask` is as for `predict`.

        A hidden box counts if `x` shows it. This raises `NoVerdict` if the model has no novelty score, or if
        that missed unfamiliar inputs when it was checked.
        """
        self._require_single(x, "is_unfamiliar")
        x = self._one(x, mask)
        detector = self._detector.whole if shows_hidden_box(self.task, x) else self._detector
        if detector.weakness:
            raise NoVerdict(f"this model gives no verdict on novelty: {detector.weakness}")
        return detector.flags(float(scores_of(self.networks[0], detector, [x])))

    @property
    def _detector(self) -> NoveltyDetector:
        if self.familiarity is None:
            raise NoVerdict(
                "this model has not seen what its inputs are like; call with_novelty(inputs) first"
            )
        return self.familiarity

    def _require_single(self, x: Any, name: str) -> None:
        if self.signature.members(x, self.task.is_batch) is not None:
            raise LrdError(f"{name} takes one input, but this is a batch; pick one, as in x[0]")

    def _one(self, x: Any, mask: Tensor | None = None) -> Any:
        """One input as one array."""
        x = self.signature.packed(x)
        return x if mask is None else self.task.masked(x, mask)


def _predict_batch(posterior: Posterior, inputs: Tensor, options: PredictOptions) -> Heads:
    """One input at a time, holding only the columns that the rank keeps."""
    low_ranks, diagonals = [], []
    for x in inputs:
        low_rank, diagonal = posterior.predict(x, options)
        low_ranks.append(low_rank.truncated(options.rank, options.update_diagonal))
        diagonals.append(diagonal.truncated(0, True))
    return Heads(Parts.stack(low_ranks), Parts.stack(diagonals))


def load(
    name: str | Path,
    method: str | None = None,
    *,
    network: Callable[..., Any] | Sequence[Callable[..., Any]] | None = None,
    trunk: Path | str | None = None,
) -> Model:
    """A shipped model by its `name`, or the model in a folder that `train` or `Model.save` wrote.

    `method` is "dropout" (a shipped name's default), "svi", "ensemble", "none" (an ensemble's first member
    alone), "mixture" or "wide" (one Gaussian from a mixture's network). A model of your own `network` needs
    it again, and an ensemble of your own needs the list of them. `trunk` is a folder that holds a photo
    model's pretrained trunk, which is otherwise fetched from Hugging Face when it is first needed.
    """
    folder = folder_of(name, method)
    stored = read_model(folder, method)
    with files.reading(folder / CARD, "model card"):
        model = Model(stored.posterior, stored.card)
    given = list(network) if isinstance(network, Sequence | nn.ModuleList) else [network]
    if network is not None and len(given) != len(stored.networks):
        raise LrdError(f"this model has {len(stored.networks)} network(s), but was given {len(given)}")
    for own, users in zip(stored.networks, cycle(given)):
        own.attach(model.signature.around(users), trunk)
    if model.signature.parts and model.networks[0].users_network is not None:
        model = model._taking(model.signature)
    model.familiarity = NoveltyDetector(stored.novelty) if stored.novelty else None
    return model.without_trunk() if stored.card.get("without_trunk") else model
