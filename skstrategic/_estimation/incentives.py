"""How far offers stray from those under which people were seen to respond."""

from dataclasses import dataclass, replace

import numpy as np

from .._core.sample import Sample
from .._core.usual import fit_usual_offers, usual_offers
from .._numerics.arrays import resampled
from .._typing import Array

_MOST_ROWS = 20_000
_FEWEST_ROWS, _ONE_IN = 10, 50  # that must have met an incentive for it to count as tried
_REACH = 1.25  # an incentive this many times the largest tried is still a safe extrapolation
_SAME = 0.04  # incentives this close are the same
_FADE = 0.15  # an incentive this far beyond those of the log is wholly unknown
_EXPERIMENT = 100, 0.005  # the least number and share of rows with offers drawn by lot
_MOST_PEOPLE = 0.6  # of a round, with unusual offers; a shifted cutoff touches only those near it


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
        excess = pull - _REACH * self.largest if self.varied else np.abs(pull - incentives(logged))
        return np.clip((excess.max(axis=(0, 1)) - _SAME) / _FADE, 0, 1)


def incentives(offers: Array) -> Array:
    """Give what a move from ``s`` to ``u`` adds to the offer, if anything; shape (s, u, n)."""
    return np.maximum(offers - offers[:, None], 0)


def fit_incentive_overlap(rows: Sample, rng: np.random.Generator) -> IncentiveOverlap:
    """Measure the incentives in a log."""
    some = _equally_weighted(rows, rng)
    rank = max(len(some) - min(_FEWEST_ROWS, 1 + len(some) // _ONE_IN), 0)
    largest = np.array([np.partition(some.offers - start, rank)[:, rank] for start in some.offers])
    return IncentiveOverlap(np.maximum(largest, 0)[..., None], is_varied(rows, rng))


def is_varied(rows: Sample, rng: np.random.Generator) -> bool:
    """Tell whether similar people met different incentives, by lot or from round to round."""
    if not rows.incentivised.any():
        return False
    sizes, moved = (np.bincount(rows.round, rows.weight * m) for m in (True, rows.incentivised))
    if sizes[moved == 0].sum() >= _EXPERIMENT[0]:  # such a round shows where people start
        return True
    by_lot = np.ptp(rows.offers - rows.published[0], axis=0) > _FADE
    if rows.count(by_lot) >= max(_EXPERIMENT[0], _EXPERIMENT[1] * rows.count()):
        return True
    some = _equally_weighted(rows, rng)
    usual = usual_offers(fit_usual_offers(some, rng), some.features)
    unusual = np.ptp(some.offers - usual, axis=0) > _FADE
    sizes = np.bincount(some.round)
    mostly = np.bincount(some.round, unusual) > _MOST_PEOPLE * sizes
    return bool(sizes[mostly].sum() >= min(_EXPERIMENT[0], len(some)))


def _equally_weighted(rows: Sample, rng: np.random.Generator) -> Sample:
    rows = rows[resampled(rows.weight, _MOST_ROWS, rng)]
    return replace(rows, weight=np.ones(len(rows)))
