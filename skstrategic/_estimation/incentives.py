"""How far offers stray from those under which people were seen to respond."""

from dataclasses import dataclass, replace

import numpy as np

from .._core.sample import Sample
from .._numerics.arrays import resampled
from .._typing import Array
from .overlap import Overlap, fit_usual_offers

_FEWEST_ROWS = 10  # rows that must have met an incentive for it to count as tried
_FADE = 0.15  # an incentive this far beyond those of the log is wholly unknown


@dataclass(frozen=True)
class IncentiveOverlap:
    """The largest incentive tried for each move, and whether like people met unlike offers.

    Without that variation a response to offers cannot be told from a dependence on features,
    and the log speaks only for each person's own logged offers.
    """

    largest: Array  # (s, u, 1)
    varied: bool

    def novelty(self, offers: Array, logged: Array) -> Array:
        """Rate each person's offers from 0, well tried, to 1, unlike anything tried."""
        pull = incentives(offers)
        if self.varied:
            excess = pull - (1.25 * self.largest + 0.03)
        else:
            excess = np.abs(pull - incentives(logged)) - 0.05
        return np.clip(excess.max(axis=(0, 1)) / _FADE, 0, 1)


def incentives(offers: Array) -> Array:
    """Give what a move from ``s`` to ``u`` adds to the offer, if anything; shape (s, u, n)."""
    return np.maximum(offers - offers[:, None], 0)


def fit_incentive_overlap(rows: Sample, rng: np.random.Generator) -> IncentiveOverlap:
    """Measure the incentives in a log."""
    rows = rows[resampled(rows.weight, 20_000, rng)]
    rows = replace(rows, weight=np.ones(len(rows)))
    rank = max(len(rows) - min(_FEWEST_ROWS, 1 + len(rows) // 50), 0)
    largest = np.array([np.partition(rows.offers - start, rank)[:, rank] for start in rows.offers])
    return IncentiveOverlap(np.maximum(largest, 0)[..., None], _is_varied(rows, rng))


def _is_varied(rows: Sample, rng: np.random.Generator) -> bool:
    """Tell whether, in some round, the features leave much of the offers' shape unexplained."""
    shape = rows.offers - rows.offers.mean(axis=0)
    if np.square(shape).mean() < 1e-4:
        return False
    usual = Overlap(fit_usual_offers(rows, rng)).usual(rows.features)
    unexplained = np.square(shape - (usual - usual.mean(axis=0))).mean(axis=0)
    sizes = np.bincount(rows.round)
    by_round = np.bincount(rows.round, unexplained)[sizes >= 100] / sizes[sizes >= 100]
    return bool(max([unexplained.mean(), *by_round]) > 0.25 * np.square(shape).mean())
