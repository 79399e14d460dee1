"""How many atoms and points each kind of stage gets for a given r, and what that will cost."""

from typing import Any

from utpa_sim.distributions.distribution import DEFAULT_R
from utpa_sim.engine.plan import TRACKED_LEAVES, Stage, needs_no_cut, slope_of
from utpa_sim.errors import TooLargeError, UncertaintyError, whole_number

LARGEST_R = 8192
MOST_CELLS = 2**22
MOST_POINTS = 2**20
LAYERS = 16
TAILS_R = 128  # from this r on, a design spends points on long tails, at some cost in the bulk
_VALID_R = {2**k for k in range(1, LARGEST_R.bit_length())}

# Estimated nanoseconds. They depend on the expression alone, never on a clock, so results are reproducible.
_CELL_COST = 30.0
# The default r is halved while its work exceeds the limit here. The limits rise, since a small r is coarse.
_WORK_LIMITS = {1024: 2e8, 512: 8e8, 256: 4e9, 128: 3e10, 64: 3e10}
_MOST_WORK = 3e11


def line_size(r: int) -> int:
    """Atoms of a source that has a stage to itself."""
    return min(max(r * r // 16, 4 * r, 256), 2**16)


def plane_sizes(r: int, second_is_linear: bool) -> tuple[int, int]:
    """Atoms of the two axes of a plane. They differ, so that equal sources do not tie on the diagonal."""
    second = min(r // (4 if second_is_linear else 2), MOST_CELLS // 2 // r)
    return r, second if second > 2 else 2


def design_size(r: int) -> int:
    return max(r * r, 1024) if r <= 256 else min(r * 512, MOST_POINTS)


def point_count(stage: Stage, r: int) -> int:
    """The points of a stage's design. A cheap stage gets many even at a small r, as they cost little."""
    if stage.is_cheap and len(stage.leaves) <= TRACKED_LEAVES:
        return min(1024 * r, 2 * MOST_POINTS)
    return design_size(r)


def design_shape(stage: Stage, r: int) -> tuple[int, int]:
    """Layers and points. If some sources avoid the heavy operations, they alone vary from layer to layer."""
    n, count = design_size(r), len(stage.leaves)
    if not stage.heavy_cost or count > TRACKED_LEAVES or not stage.light_leaves():
        return 1, point_count(stage, r)
    return LAYERS, max(n // LAYERS, min(n // 4, 16384))


def work(stages: list[Stage], r: int) -> float:
    total = 0.0
    for stage in stages:
        cost, count = stage.cost, len(stage.leaves)
        if count > 2 or (count == 2 and stage.has_jumps):
            layers, points = design_shape(stage, r)
            points = min(points, design_size(r))  # a cheap stage's further points cost next to nothing
            light_cost = 4 * _CELL_COST + 20 * count + cost - stage.heavy_cost
            total += points * (stage.heavy_cost + layers * light_cost)
        elif count == 2:
            first, second = plane_sizes(r, False)
            total += first * (cost - stage.joint_cost + second * (stage.joint_cost + _CELL_COST))
        elif not all(map(slope_of, stage.operations)):
            total += line_size(r) * (6 * _CELL_COST + cost)
    return total


def check_r(r: Any) -> int:
    if type(r) is int and r in _VALID_R:
        return r
    r = whole_number("r", r, 2, LARGEST_R)
    if r not in _VALID_R:
        raise UncertaintyError(f"r must be a power of two, such as {1 << r.bit_length()}, not {r}")
    return r


def check_work(nanoseconds: float, remedy: str) -> None:
    if nanoseconds > _MOST_WORK:
        raise TooLargeError(
            f"this would take about {nanoseconds / 6e10:,.0f} minutes, and the limit is "
            f"{_MOST_WORK / 6e10:.0f}: {remedy}"
        )


def choose_r(stages: list[Stage], r: int | None) -> int:
    """The r that was asked for, or the largest default that is quick enough. Refuses what takes too long."""
    if r is None:
        r = DEFAULT_R
        while r in _WORK_LIMITS and work(stages, r) > _WORK_LIMITS[r]:
            r //= 2
    elif len(stages) == 1 and stages[0].cost < 1e4 and (r <= 128 or needs_no_cut(stages[0])):
        return r  # far from the limit, and so quick that the check would be a real share of its time
    check_work(work(stages, r), "use a smaller r or a smaller expression")
    return r
