"""Which arms a log has tried on whom, by counts of similar rows."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit

from .._core.problem import Problem
from .._core.sample import Sample
from .._core.usual import fit_usual_offers
from .._numerics.arrays import at_level, clip_features
from .._numerics.network import Layers, forward
from .._typing import Array

_FEWEST_OUTCOMES = 5  # of one arm among similar rows, for it to count as tried
_SIMILAR = np.log(3)  # rows are similar to someone if at most this much likelier to get the arm
_SELDOM = np.log(0.1)  # an arm likelier than this was on offer, however few came to take it
_NEGLIGIBLE = 0.02  # a share of people that is within the blur of the usual offers
_MOST_ROWS = 50_000


@dataclass(frozen=True)
class Overlap:
    """People are alike where their usual offers are, since those balance the arms.

    An arm is untried on those whose log chance of it, by ``layers``, is below ``least``, which has
    shape (2, K, 1). Without layers it is tried on everyone or on nobody.

    Once the treated have fared differently, having always treated someone is no reason to go on,
    and nothing is known of those who have not been treated at any level in the ``recent`` rounds.
    """

    least: Array
    layers: Layers | None = None
    recent: "Overlap | None" = None

    @property
    def complete(self) -> bool:
        """Whether both arms were tried on everyone."""
        if self.recent is None:
            return bool(np.all(self.least == -np.inf))
        return bool(np.all(self.least[1] == -np.inf) and np.any(self.recent.least[1] == -np.inf))

    def untried(self, features: Array) -> Array:
        """Mark where nobody went untreated, and where nobody was treated; shape (2, K, n)."""
        flat = np.zeros(features.shape[1])
        untried = (_log_chances(self.layers, features) if self.layers else flat) < self.least
        if self.recent is not None:
            untried[0] = False
            untried[1] |= self.recent.untried(features)[1].all(axis=0)
        return untried


def fit_overlap(
    rows: Sample, since: tuple[int, int], problem: Problem, rng: np.random.Generator
) -> Overlap:
    """Find where the arms can be compared, by each arm's outcomes ``since`` a round."""
    rows = problem.constraints.eligible_or_all(rows[:_MOST_ROWS])
    counts = rows.observed_since(since)
    least = np.full((2, rows.n_levels, 1), -np.inf)
    arms = {arm: rows.treatment == arm for arm in range(problem.baseline_known, 2)}
    for arm, given in arms.items():
        if rows.count(counts & given) < min(_FEWEST_OUTCOMES, max(rows.count(given), 1)):
            least[arm] = np.inf
    if (least > 0).any():
        return Overlap(least)
    current = rows[rows.round >= min(max(since), rows.round.max())]
    if _randomised(current[current.observed], list(arms)):
        return Overlap(least)
    layers = fit_usual_offers(current, rng)
    chances = _log_chances(layers, rows.features)
    for arm, given in arms.items():
        own = at_level(chances[arm], rows.level)
        for level in range(rows.n_levels):
            cell = counts & given & (rows.level == level)
            least[arm, level] = min(_rarest(own[cell], rows.weight[cell]) - _SIMILAR, _SELDOM)
    if rows.mean(np.max(chances < least, axis=0)).mean() < _NEGLIGIBLE:
        return Overlap(np.full_like(least, -np.inf))
    return Overlap(least, layers)


def _log_chances(layers: Layers, features: Array) -> Array:
    log_odds = forward(layers, clip_features(features))
    return log_expit(np.array([-log_odds, log_odds]))


def _rarest(chances: Array, weight: Array) -> float:
    """Give the lowest chance at or below which there are enough rows."""
    order = np.argsort(chances)
    enough = np.searchsorted(np.cumsum(weight[order]), _FEWEST_OUTCOMES)
    return float(np.r_[chances[order], np.inf][enough])


def _randomised(rows: Sample, arms: list[int]) -> bool:
    """Tell whether some round gave everyone a fair chance of each arm; it saves a regression."""
    unsure = np.all([np.abs(1 - arm - rows.offers) > np.exp(_SELDOM) for arm in arms], axis=(0, 1))
    sizes, sure = (np.bincount(rows.round, rows.weight * mask) for mask in (True, ~unsure))
    return bool(sizes[sure == 0].sum() >= min(_FEWEST_OUTCOMES / _NEGLIGIBLE, rows.count() or 1))
