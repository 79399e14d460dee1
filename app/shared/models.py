"""The shipped networks, loaded once for all pages and visitors, from any thread."""

import threading

from cachetools import LRUCache, cached

import lrd
from uncertainty_lab.shared import process

process.limit_torch_threads()


@cached(LRUCache(16), condition=threading.Condition())
def model(name: str, method: str) -> lrd.Model:
    return lrd.load(name, method)
