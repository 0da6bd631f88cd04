"""What every published offer must obey."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from scipy.optimize import isotonic_regression

from .._numerics.arrays import one_hot
from .._typing import Array, Column
from .grid import Grid
from .sample import People

_Rows = TypeVar("_Rows", bound=People)
_U_SHAPE = 0.6  # of the beta distribution of random offers, which then differ enough to move people


@dataclass(frozen=True)
class Constraints:
    """Constraints on offers. ``groups`` numbers the logged levels that must share an offer.

    With several movable columns, the groups form a grid of this ``shape``. Offers that people
    read will be rounded to whole multiples of ``rounding``.
    """

    groups: Array
    monotone: bool = False
    binary: bool = False
    max_treated: float | None = None
    ineligible: Column | None = None
    budget: float | None = None
    shape: tuple[int, ...] = ()
    rounding: float = 0.0

    @cached_property
    def grid(self) -> Grid:
        """The grid of the groups."""
        return Grid(self.shape or (int(self.groups[-1]) + 1,))

    @property
    def limited(self) -> bool:
        """Whether treatments are rationed."""
        return self.max_treated is not None or self.budget is not None

    @property
    def firsts(self) -> Array:
        """The first logged level of each group."""
        return np.unique(self.groups, return_index=True)[1]

    def summed(self, table: Array) -> Array:
        """Add up a table of the logged levels, (K, ...), within each group."""
        return one_hot(self.groups, len(self.grid)) @ table

    def eligible(self, people: People) -> Array:
        """Mark the people who may be treated."""
        if self.ineligible is None:
            return np.ones(len(people), bool)
        return ~people.records.flags(self.ineligible)

    def eligible_or_all(self, people: _Rows) -> _Rows:
        """Keep those who may be treated, or everyone if that would leave nobody to learn from."""
        eligible = self.eligible(people)
        return people[eligible] if eligible.any() else people

    def project(self, offers: Array) -> Array:
        """Move offers of shape (K, n) to the nearest that have an allowed shape."""
        offers, sizes = np.clip(offers, 0, 1), np.bincount(self.groups)
        if merged := len(sizes) < len(self.groups):
            offers = self.summed(offers) / sizes[:, None]
        if self.monotone:
            offers = self._rising(offers, sizes)
        offers = offers[self.groups] if merged else offers
        return (offers > 0.5).astype(float) if self.binary else offers

    def random_offers(self, n: int, rng: np.random.Generator) -> Array:
        """Draw offers that teach: mostly far apart, and half the time rising with the level."""
        offers = rng.beta(_U_SHAPE, _U_SHAPE, (self.groups[-1] + 1, n))
        rising = rng.random(n) < (1 if self.monotone else 0.5)
        for line in self.grid.lines:
            offers[line] = np.where(rising, np.sort(offers[line], axis=0), offers[line])
        return self.project(offers[self.groups])

    def _rising(self, offers: Array, sizes: Array) -> Array:
        """Take each column in turn; isotonic regression keeps the order along the others."""
        for line in self.grid.lines:
            fitted = _isotonic(offers[line].reshape(len(line), -1), sizes[line[:, 0]])
            offers[line] = fitted.reshape(*line.shape, -1)
        return self.grid.running_max(offers)  # against rounding


def _isotonic(offers: Array, weight: Array) -> Array:
    """Fit everyone's isotonic regression in one call, each lifted clear of the one before."""
    lift = 2.0 * np.arange(offers.shape[1])
    fitted = isotonic_regression((offers + lift).T.ravel(), weights=np.tile(weight, len(lift))).x
    return np.clip(fitted.reshape(len(lift), -1).T - lift, 0, 1)
