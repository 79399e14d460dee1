"""The shipped networks, loaded once for all pages and visitors, from any thread."""

from functools import cache

import lrd
from uncertainty_lab.runtime import process
from uncertainty_lab.runtime.compute import compute

process.limit_torch_threads()


@cache  # There are few, so they are never evicted. `compute` makes visitors who ask at once share one load.
def model(name: str, method: str) -> lrd.Model:
    return compute(("model", name, method), lambda: lrd.load(name, method))
