"""The shipped networks, loaded once for all pages and visitors, from any thread."""

from cachetools import LRUCache, cached

import lrd
from uncertainty_lab.shared import process, turns

process.limit_torch_threads()


@cached(LRUCache(16), condition=turns.Condition())
def model(name: str, method: str) -> lrd.Model:
    return lrd.load(name, method)
