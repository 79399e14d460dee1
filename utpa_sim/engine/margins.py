"""The values that sources take at the points of a design."""

from collections.abc import Sequence
from typing import Any

from utpa_sim.distributions.piecewise import Law
from utpa_sim.distributions.quantiles import quantiles, strata
from utpa_sim.engine.graph import Source
from utpa_sim.engine.sobol import Ranks
from utpa_sim.support import Floats

_MOST_TABULATED = 2**22  # values, over all laws

# Strata are symmetric, so x + y or a + b − c − d would be exactly 0 at far more points than chance allows.
# Each continuous source is narrowed by its own multiple of this share, which breaks such ties.
_TIE_BREAK = 1e-13


class Margins:
    """Each source has n equally likely strata. With `follow_tails`, those of long tails are made lighter."""

    def __init__(self, sources: Sequence[Source], n: int, follow_tails: bool) -> None:
        self.sources, self.n = sources, n
        self.long_tailed = _long_tailed(sources) if follow_tails else []
        self._tables: dict[Law, Floats] = {}
        for source in sources:
            law = source.law
            if not (law.is_uniform or law in self._tables or len(self._tables) * n >= _MOST_TABULATED):
                self._tables[law] = strata(law, n)

    def at(self, ranks: Any) -> tuple[list[Floats], Floats | None]:
        """Each source's values at its row of ranks; and the points' weights, unless they are all 1."""
        rows, weights = [], None
        for k, (source, row) in enumerate(zip(self.sources, ranks, strict=True)):
            law = source.law
            scale = source.scale * (1 if law.is_discrete else 1 - _TIE_BREAK * k**1.5)
            if k in self.long_tailed:
                levels = (row + 0.5) / self.n
                density = 6 * levels * (1 - levels)  # of the map below, which moves levels towards 0 and 1
                weights = density if weights is None else weights * density
                rows.append(source.placed(quantiles(law, levels * levels * (3 - 2 * levels))))
            else:
                rows.append(self._values(law, source.loc, scale, row))
        return rows, weights

    def _values(self, law: Law, loc: float, scale: float, ranks: Ranks) -> Floats:
        if law.is_uniform:
            low, high = law.knots.tolist()
            step = scale * (high - low) / self.n
            values, loc = ranks * step, loc + scale * low + step / 2
        else:
            table = self._tables.get(law)
            values = quantiles(law, (ranks + 0.5) / self.n) if table is None else table.take(ranks)
            values *= scale
        if loc:
            values += loc
        return values


def _long_tailed(sources: Sequence[Source]) -> list[int]:
    """Weights make the integrand rougher, so among many sources only the heaviest tails get them."""
    ranges = [0.0 if source.law.is_discrete else source.law.range_in_sds for source in sources]
    enough = 10.0 if len(sources) <= 3 else 40.0
    chosen = sorted((k for k in range(len(sources)) if ranges[k] > enough), key=lambda k: -ranges[k])
    return chosen[:3] if len(sources) <= 12 else []
