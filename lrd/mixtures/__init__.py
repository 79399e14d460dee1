"""Models that predict a mixture of LR+D Gaussians, for small, aligned pictures."""

from lrd.mixtures.model import MixtureModel, MixtureUncertainty
from lrd.mixtures.network import MixtureArchitecture, MixtureNetwork

__all__ = ["MixtureArchitecture", "MixtureModel", "MixtureNetwork", "MixtureUncertainty"]
