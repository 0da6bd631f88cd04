"""List the questions that a scorecard or a tree may ask."""

from typing import NamedTuple

import numpy as np

from .._core.sample import People
from .._core.variables import Split, Variable
from .._numerics.arrays import TINY
from .._typing import Array

LEAST_SHARE = 0.01  # of people on either side of a split
_SPLITS = 640  # in all, shared among the variables
_FEWEST_EDGES, _MOST_EDGES = 16, 64  # of one variable
_MOST_VARIABLES = 24  # that the search considers, beyond those that could fit on a page
_MOST_SHARE = 1 / (2 * _FEWEST_EDGES)  # of people whom rounding an edge may move across it


class Candidates(NamedTuple):
    """Some ``splits``, and whether each ``holds`` for each person, as 0 or 1; shape (n, S)."""

    splits: list[Split]
    holds: Array

    def siblings(self, used: Array) -> Array:
        """Count for each split those of its variable that are ``used``, itself included."""
        positions = np.array([split.variable.position for split in self.splits])
        return np.bincount(positions, used)[positions]

    @property
    def directions(self) -> Array:
        """For each split, 1 if offers may be no higher where it holds, and -1 if no lower."""
        return np.array(
            [split.variable.direction * (split.edge is not None) for split in self.splits]
        )


def candidate_splits(variables: list[Variable], people: People, rewards: Array) -> Candidates:
    """Split the variables that best tell apart people with different ``rewards``, (n, n_menus)."""
    count = int(np.clip(_SPLITS // max(len(variables), 1), _FEWEST_EDGES, _MOST_EDGES))
    merit, found = leading_component(rewards), []
    for variable in variables:
        values = people.records.values(variable)
        splits = _label_splits(variable, values, merit) or _number_splits(variable, values, count)
        answers = ((split, split.holds(values)) for split in splits)
        if kept := [(s, a) for s, a in answers if LEAST_SHARE < a.mean() < 1 - LEAST_SHARE]:
            holds = np.array([answer for _, answer in kept], np.float32)
            sizes, centred = holds.sum(axis=1), rewards - rewards.mean(axis=0)
            explained = np.square(holds @ centred).sum(axis=1) / (sizes * (len(people) - sizes))
            found.append((explained.max(), kept))
    found.sort(key=lambda pair: -pair[0])
    pairs = [pair for _, kept in found[:_MOST_VARIABLES] for pair in kept]
    holds = np.reshape([answer for _, answer in pairs], (len(pairs), len(people)))
    return Candidates([split for split, _ in pairs], np.ascontiguousarray(holds.T, np.float32))


def leading_component(rewards: Array) -> Array:
    """Place people along the direction in which their rewards differ most."""
    centred = rewards - rewards.mean(axis=0)
    return centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1]


def _label_splits(variable: Variable, values: Array, merit: Array) -> list[Split]:
    """Take each label alone, and those up to each one in order of their merit."""
    if not (other := len(variable.labels)):
        return []
    codes = np.nan_to_num(values, nan=other).astype(int)
    sums, sizes = (np.bincount(codes, each, other + 1) for each in (merit, None))
    order = np.argsort(sums / (sizes + TINY), kind="stable").tolist()
    ends = np.unique(np.linspace(2, other, _MOST_EDGES).astype(int))
    groups = [[code] for code in np.argsort(-sizes)[:_MOST_EDGES].tolist()]
    groups += [order[:end] for end in ends]
    return [Split(variable, None, tuple(sorted({*g} - {other})), other in g) for g in groups]


def _number_splits(variable: Variable, values: Array, count: int) -> list[Split]:
    """Cut at round numbers near the quantiles. If few lack the number, they go with the median."""
    known = np.sort(values[~np.isnan(values)])
    if not len(known):
        return []
    shares, slack = np.arange(1, count) / count, min(1 / (2 * count), _MOST_SHARE)
    lows, highs = (np.quantile(known, shares + side, method="lower") for side in (-slack, slack))
    below = known[np.maximum(np.searchsorted(known, lows) - 1, 0)]
    edges = sorted({_roundest(low, high) for low, high in zip(below, highs) if low < high})
    if len(known) > (1 - LEAST_SHARE) * len(values):
        return [Split(variable, edge, missing=bool(np.median(known) < edge)) for edge in edges]
    both = (Split(variable, edge, missing=side) for edge in edges for side in (False, True))
    return [Split(variable, missing=True), *both]


def _roundest(above: float, at_most: float) -> float:
    """Find the number with the fewest digits in a range."""
    if above < 0 <= at_most:
        return 0.0
    decimals = -int(np.log10(max(abs(above), abs(at_most)))) - 1
    while not above < (edge := round(float(above + at_most) / 2, decimals)) <= at_most:
        if above < round(float(at_most), decimals) <= at_most:
            return round(float(at_most), decimals)
        decimals += 1
    return edge
