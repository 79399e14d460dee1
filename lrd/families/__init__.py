"""Each family's network, loss and data. Declaring its architecture and its objective makes it known."""

from lrd.families.mixture import training as _mixture  # noqa: F401
from lrd.families.photo import training as _photo  # noqa: F401
