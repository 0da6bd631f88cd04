"""Find whole points, and bands of their total, whose menus earn most.

A regression gives the first points. Then the best bands for the points, and the best change of
points for the bands, are taken in turn; both are exact, so the value only rises.
"""

import numpy as np
from scipy.optimize import lsq_linear
from scipy.special import ndtri
from scipy.stats import rankdata

from .._core.constraints import Constraints
from .._numerics.arrays import TINY
from .._policies.readable import Scorecard
from .._typing import Array
from .splits import Candidates, leading_component

_FIRST_SPLITS, _MOST_SPLITS = 12, 22  # each adds a line to the page
_MOST_OF_ONE = 5  # splits of one variable, of which the regression leaves one to the search
_SPREAD = 20  # of the first totals, in points: whole ones then lose next to nothing
_CHANGES = np.array([-16, -8, -4, -2, -1, 1, 2, 4, 8, 16])  # in points, tried for every split
_MOST_MOVES = 80
_COLUMN_TOLL = 5  # a column's first split must gain as much as so many others: it must be defended
_RETUNING = 0.05  # of the least gain from a new split: the least from changing an old one


def fit_scorecard(
    candidates: Candidates,
    rewards: Array,
    menus: Array,
    constraints: Constraints,
    most_bands: int,
    least_gain: float,
) -> Scorecard:
    """Maximise the mean of ``rewards``, (n, n_menus), less ``least_gain`` a split and a band."""
    rising = np.all(menus[:, :, None] <= menus[:, None], axis=0)
    follows = np.where(candidates.directions.any(), rising, True)
    toll = least_gain * len(rewards)
    points = _first_points(candidates, _merit(rewards, menus))
    for move in range(_MOST_MOVES + 1):
        totals = (candidates.holds @ points.astype(np.float32)).astype(int)
        cuts, picks = _bands(totals, rewards, follows, most_bands, toll)
        earned = rewards[:, picks]
        if move == _MOST_MOVES or not (change := _move(candidates, points, earned, cuts, toll)):
            break
        points[change[0]] += change[1]
    used = np.flatnonzero(points)
    card = Scorecard(constraints, menus, [candidates.splits[i] for i in used], points[used], cuts)
    return card.with_menus(menus[:, [0, *picks]])


def _merit(rewards: Array, menus: Array) -> Array:
    """Rank people by how they differ most, so that those who are best offered more come higher."""
    merit = ndtri((rankdata(leading_component(rewards)) - 0.5) / len(rewards))
    return merit if merit @ menus.mean(axis=0)[rewards.argmax(axis=1)] >= 0 else -merit


def _first_points(candidates: Candidates, merit: Array) -> Array:
    """Regress the merit on a few splits, by forward selection, with the signs that they need."""
    x, signs = candidates.holds - candidates.holds.mean(axis=0), -candidates.directions
    bounds = np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)
    gram, pull, weights = (x.T @ x).astype(float), merit @ x, np.zeros(len(signs))
    chosen: list[int] = []
    for _ in range(min(_FIRST_SPLITS, len(signs))):
        known = gram[chosen]
        left = gram.diagonal() - (known * (np.linalg.pinv(known[:, chosen]) @ known)).sum(axis=0)
        gains = np.clip(pull - gram @ weights, *bounds) ** 2 / np.maximum(left, 1) * (left > 1)
        gains[candidates.siblings(weights != 0) >= _MOST_OF_ONE - 1] = 0
        if gains.max() < TINY:
            break
        chosen.append(int(gains.argmax()))
        limits = [bound[chosen] for bound in bounds]
        weights[chosen] = lsq_linear(x[:, chosen].astype(float), merit, limits, "bvls").x
    return np.round(_SPREAD * weights).astype(int)


def _bands(
    totals: Array, rewards: Array, follows: Array, most: int, toll: float
) -> tuple[Array, Array]:
    """Give the cuts and each band's menu, by Viterbi's algorithm; a toll limits their number."""
    order = np.argsort(totals, kind="stable")
    values, firsts = np.unique(totals[order], return_index=True)
    sums, n_menus = np.add.reduceat(rewards[order], firsts), rewards.shape[1]
    while True:
        switch = np.where(follows, -toll, -np.inf)
        np.fill_diagonal(switch, 0)
        best, came_from = sums[0], []
        for here in sums[1:]:
            ways = best[:, None] + switch
            came_from.append(ways.argmax(axis=0))
            best = ways[came_from[-1], np.arange(n_menus)] + here
        path = [best.argmax()]
        for earlier in reversed(came_from):
            path.append(earlier[path[-1]])
        picks = np.array(path[::-1])
        if len(starts := np.flatnonzero(np.diff(picks)) + 1) < most:
            return values[starts], picks[np.r_[0, starts]]
        toll *= 2


def _move(
    candidates: Candidates, points: Array, earned: Array, cuts: Array, toll: float
) -> tuple[int, int] | None:
    """Find the best change in one split's points, given what people earn in each band.

    The other side may take the opposite change instead, which the bands will follow.
    """
    if not len(points):
        return None
    holds, changes = candidates.holds, np.union1d(_CHANGES, np.r_[points, -points])
    totals, everyone = holds @ points.astype(np.float32), np.arange(len(holds))

    def shifted(by: Array) -> Array:
        return earned[everyone, np.searchsorted(cuts, totals + by[:, None], side="right")]

    steps = shifted(changes) - shifted(np.zeros(1))
    own = steps @ holds
    gains = np.maximum(own, (steps.sum(axis=1)[:, None] - own)[::-1])
    after, used = points + changes[:, None], points != 0
    siblings = candidates.siblings(used)
    full = (siblings >= _MOST_OF_ONE) | (used.sum() >= _MOST_SPLITS)
    lines = np.where(siblings == used, _COLUMN_TOLL, 1)
    gains -= toll * (_RETUNING + lines * (after != 0) - lines * used)
    gains[(after * candidates.directions > 0) | (full & ~used)] = 0
    change, split = np.unravel_index(gains.argmax(), gains.shape)
    return (int(split), int(changes[change])) if gains.max() > 0 else None
