"""The settings from which a network is rebuilt for its stored weights."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

from lrd.errors import LrdError, require_count
from lrd.network import BaseNetwork
from lrd.posterior.methods import Posterior, posterior_named
from lrd.tasks import Task

_FAMILIES: dict[str, type["Architecture"]] = {}


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """The settings from which a network is built, and rebuilt for its stored weights.

    `method` names the way to draw weights: "dropout", "svi", "ensemble", "none", "laplace", "swag" or your
    own. `rank` is the head's columns, from 0 for a diagonal head to 1,024. `members` counts an ensemble's
    networks. `reference_variance` is about the mean squared error to expect, which scales the head's first
    variances and the loss.

    A subclass is a frozen dataclass of plain values, declared as `class Mine(Architecture, family="mine")`.
    Its fields go into the model's card, so that `load` can build the same network again.
    """

    family: ClassVar[str]

    method: str = "dropout"
    rank: int = 8
    members: int = 5
    reference_variance: float = 0.02

    def __init_subclass__(cls, family: str | None = None, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        cls.family = family or f"{cls.__module__}.{cls.__qualname__}"
        _FAMILIES[cls.family] = cls

    def __post_init__(self) -> None:
        if (needed := posterior_named(self.method).family) and not isinstance(self, _FAMILIES[needed]):
            raise LrdError(f"the method {self.method} needs a {needed}'s network, not a {self.family}'s")
        require_count("rank", self.rank, 0, 1024)
        require_count("members", self.members, 2, 1024)
        if not 0 < self.reference_variance < float("inf"):
            raise LrdError(f"the reference variance must be positive, not {self.reference_variance}")

    def build(self, task: Task) -> BaseNetwork:
        """A network with fresh weights for a `task`. A subclass must write this."""
        raise NotImplementedError

    @property
    def posterior(self) -> type[Posterior]:
        """The class that draws its weights."""
        return posterior_named(self.method)

    @property
    def network_count(self) -> int:
        """How many networks are trained: an ensemble's `members`, and otherwise one."""
        return self.members if self.posterior.has_members else 1

    def to_json(self) -> dict[str, Any]:
        """Its family and fields, as a model's card holds them."""
        return {"family": self.family, **asdict(self)}

    @staticmethod
    def from_json(fields: Mapping[str, Any]) -> "Architecture":
        """The architecture with those `fields` of a card. Its family's module must be imported."""
        settings: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}
        family = settings.pop("family", "unet")
        if family not in _FAMILIES:
            raise LrdError(f"unknown architecture {family!r}; import the module that defines it first")
        return _FAMILIES[family](**settings)
