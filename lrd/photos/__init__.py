"""Models for photographs of any size: a frozen pretrained trunk under a small head."""

from lrd.photos.model import PhotoModel
from lrd.photos.network import PhotoArchitecture
from lrd.photos.uncertainty import PhotoUncertainty

__all__ = ["PhotoArchitecture", "PhotoModel", "PhotoUncertainty"]
