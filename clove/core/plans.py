"""A plan: which nodes a backward pass visits, and in what order.

A node may go only when every use of it has sent its share of the gradient. Uses are always newer
than what they use, so newest first is such an order.

Making a plan costs less than recognising a fresh graph's structure, so only retained graphs have
theirs cached.
"""

from __future__ import annotations

import weakref
from collections import OrderedDict
from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple

from clove.core.node import Node, ancestors


class CacheStats(NamedTuple):
    entries: int
    hits: int
    misses: int


class Cache:
    """The most recently used plans."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.entries: OrderedDict[Hashable, Any] = OrderedDict()
        self.hits = self.misses = 0

    def get(self, key: Hashable) -> Any:
        # Taken out and put back, since another thread may evict the entry at any moment.
        entry = self.entries.pop(key, None)
        if entry is not None:
            self.entries[key] = entry
            self.hits += 1
        return entry

    def add(self, key: Hashable, entry: Any) -> None:
        self.misses += 1
        self.entries[key] = entry
        if len(self.entries) > self.capacity:
            self.entries.popitem(last=False)


cache = Cache(capacity=128)


def cache_stats() -> CacheStats:
    """How many backward plans are cached, how often one was reused, and how many were prepared."""
    return CacheStats(len(cache.entries), cache.hits, cache.misses)


def clear_cache() -> None:
    """Forget every prepared backward plan, and zero the counts."""
    cache.entries.clear()
    cache.hits = cache.misses = 0


def make_plan(roots: Sequence[Node], inputs: Collection[Node] | None) -> list[Node]:
    """The nodes between `roots` and `inputs` (by default all leaves), in backward order."""
    order = ancestors(roots)
    if inputs is not None:
        useful = set(inputs)
        for node in order:
            if not useful.isdisjoint(node.parents):
                useful.add(node)
        order = [node for node in order if node in useful]
    order.reverse()
    return order


def plan_for(roots: Sequence[Node], inputs: Collection[Node] | None, retain: bool) -> list[Node]:
    """`make_plan`, through the cache."""
    if not retain and not cache.entries:
        return make_plan(roots, inputs)
    key = (_serials(roots), None if inputs is None else _serials(inputs))
    if (entry := cache.get(key)) is not None:
        return [node() for node in entry[0]]
    order = make_plan(roots, inputs)
    if retain:
        # The entry holds its nodes weakly, and leaves the cache when a root dies.
        watchers = [weakref.ref(root, lambda _: cache.entries.pop(key, None)) for root in roots]
        cache.add(key, ([weakref.ref(node) for node in order], watchers))
    return order


def _serials(nodes: Collection[Node]) -> frozenset[int]:
    return frozenset(node.serial for node in nodes)
