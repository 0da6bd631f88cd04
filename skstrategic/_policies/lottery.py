"""Exploration: a few people, picked by lot, get other offers than the policy's."""

from dataclasses import dataclass, replace

import numpy as np

from .._core.constraints import Constraints
from .._typing import Array

_PILOT_MENUS = 4096


@dataclass(frozen=True)
class Lottery:
    """Trial ``menus``, (K, T), and the ``chances`` of each for each of a policy's menus, (M, T)."""

    menus: Array
    chances: Array

    def applied(self, offers: Array, picks: Array, lots: Array) -> Array:
        """Lay each person's chances end to end from 0, and give the trial that their lot hits."""
        offers, ends = offers.copy(), self.chances.cumsum(axis=1)
        for pick in np.unique(picks):
            rows = np.flatnonzero((picks == pick) & (lots < ends[pick, -1]))
            offers[:, rows] = self.menus[:, np.searchsorted(ends[pick], lots[rows], side="right")]
        return offers

    def mean(self, own: Array, trials: Array, picks: Array) -> Array:
        """Average something known for each person's ``own`` offers, and for the trials, (T, n)."""
        return own + (self.chances[picks].T * (trials - own)).sum(axis=0)


def pilot(
    constraints: Constraints,
    share: float,
    room: float,
    rng: np.random.Generator,
    size: int = _PILOT_MENUS,
) -> Lottery:
    """Give a ``share`` of people random offers, or beyond the ``room`` under a cap, none."""
    constraints = replace(constraints, groups=np.arange(constraints.groups[-1] + 1))
    menus = constraints.random_offers(size, rng) * (rng.random(size) < room)
    return Lottery(menus, np.full((1, size), share / size))
