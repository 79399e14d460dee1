"""An event as logic over inequalities, each of which can tell how far a point is from meeting it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

from utpa_sim.engine.graph import Node


@dataclass(frozen=True)
class Inequality:
    """`value < threshold` if `below`, or else `value > threshold`; with equality too unless `strict`."""

    value: Node
    threshold: float
    below: bool
    strict: bool


@dataclass(frozen=True, eq=False)
class AtLeast:
    """At least `count` of the parts hold: 1 for a series system's failure, all for a parallel one's."""

    count: int
    parts: tuple["Event", ...]


Event: TypeAlias = Inequality | AtLeast
Band: TypeAlias = tuple[Inequality, Inequality]
ALWAYS, NEVER = AtLeast(0, ()), AtLeast(1, ())


def at_least(count: int, parts: Iterable[Event]) -> Event:
    """The simplest form of it."""
    listed = list(parts)
    count -= sum(part is ALWAYS for part in listed)
    listed = [part for part in listed if part is not ALWAYS and part is not NEVER]
    if not 0 < count <= len(listed):
        return ALWAYS if count <= 0 else NEVER
    if len(listed) == 1:
        return listed[0]
    if count == 1:
        listed = [inner for part in listed for inner in alternatives(part)]
        opposites = [negation(part) for part in listed if isinstance(part, Inequality)]
        return ALWAYS if _contradict(opposites) else AtLeast(1, tuple(listed))
    if count == len(listed):
        listed = [inner for part in listed for inner in requirements(part)]
        return NEVER if _contradict(listed) else AtLeast(len(listed), tuple(listed))
    return AtLeast(count, tuple(listed))


def _contradict(parts: list[Event]) -> bool:
    """Whether some value has a lower limit above an upper one."""
    limits = [part for part in parts if isinstance(part, Inequality)]
    loosest_first = sorted(limits, key=lambda limit: (-limit.threshold, limit.strict))
    upper = {limit.value: limit for limit in loosest_first if limit.below}
    return any(
        low.threshold > high.threshold or (low.threshold == high.threshold and (low.strict or high.strict))
        for low in limits
        if not low.below and (high := upper.get(low.value))
    )


def any_of(parts: Iterable[Event]) -> Event:
    return at_least(1, parts)


def all_of(parts: Iterable[Event]) -> Event:
    listed = list(parts)
    return at_least(len(listed), listed)


def alternatives(event: Event) -> tuple[Event, ...]:
    """Events whose union it is."""
    return event.parts if isinstance(event, AtLeast) and event.count == 1 else (event,)


def requirements(event: Event) -> tuple[Event, ...]:
    """Events whose intersection it is."""
    return event.parts if isinstance(event, AtLeast) and event.count == len(event.parts) else (event,)


def negation(event: Event) -> Event:
    """Where a value is undefined, neither an inequality nor its negation holds."""
    if isinstance(event, Inequality):
        return Inequality(event.value, event.threshold, not event.below, not event.strict)
    return at_least(len(event.parts) - event.count + 1, map(negation, event.parts))


def with_value(event: Event, value: Node) -> Event:
    """The same comparisons, all made of this value."""
    if isinstance(event, Inequality):
        return replace(event, value=value)
    return at_least(event.count, [with_value(part, value) for part in event.parts])


def inequalities(event: Event) -> Iterator[Inequality]:
    if isinstance(event, Inequality):
        yield event
    else:
        for part in event.parts:
            yield from inequalities(part)


def compared_values(event: Event) -> list[Node]:
    return list(dict.fromkeys(inequality.value for inequality in inequalities(event)))


def bands(event: Event) -> Iterator[Band]:
    """The required bands of the event, and of all its parts."""
    if isinstance(event, AtLeast):
        yield from required_bands(event)
        for part in event.parts:
            yield from bands(part)


def required_bands(event: Event) -> list[Band]:
    """The pairs of a lower and an upper limit that one value must lie between."""
    limits = [part for part in requirements(event) if isinstance(part, Inequality)]
    upper = {limit.value: limit for limit in limits if limit.below}
    return [(low, upper[low.value]) for low in limits if not low.below and low.value in upper]
