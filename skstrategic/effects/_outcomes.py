"""Expected outcomes for every starting level and reported level."""

from typing import NamedTuple

import numpy as np

from .._levels import at_level
from .._rows import Rows
from .._typing import Array


class Surface(NamedTuple):
    """An expected outcome, or an effect, as a function of where someone started and ended.

    Someone who starts at ``s`` and reports ``u`` has
    ``native[u] + carried[s] - carried[u] + moved * (s != u)``. Under improving, ``carried`` is
    flat; under faking, it is ``native`` itself.
    """

    native: Array  # (K, n)
    carried: Array  # (K, n)
    moved: float

    def table(self) -> Array:
        """Spell out every start and report; shape (s, u, n)."""
        moved = self.moved * (1 - np.eye(len(self.native)))[..., None]
        return (self.native - self.carried) + self.carried[:, None] + moved

    def from_origin(self, rows: Rows) -> Array:
        """Give what each logged person owes to having started elsewhere."""
        carried = (rows.origin * self.carried).sum(axis=0) - at_level(self.carried, rows.level)
        return carried + self.moved * (1 - at_level(rows.origin, rows.level))

    def at(self, rows: Rows) -> Array:
        """Give the expectation for each logged person."""
        return at_level(self.native, rows.level) + self.from_origin(rows)


class Outcomes(NamedTuple):
    """The untreated outcome, and what treatment adds to it."""

    baseline: Surface
    effect: Surface

    def carrying(self, ratio: float) -> "Outcomes":
        """Scale what people owe to their origin."""
        return Outcomes(*(Surface(s.native, ratio * s.carried, ratio * s.moved) for s in self))

    def residuals(self, rows: Rows) -> Array:
        """Subtract the expected outcome from each logged one."""
        return rows.outcome - self.baseline.at(rows) - rows.treatment * self.effect.at(rows)
