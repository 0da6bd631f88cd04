"""Expected outcomes for every starting level and reported level."""

from typing import NamedTuple

import numpy as np

from .._io.levels import at_level
from .._typing import Array
from .sample import Sample


class MeanOutcome(NamedTuple):
    """An expected outcome, or an effect, as a function of where someone started and ended.

    Someone who starts at ``s`` and reports ``u`` has
    ``native[u] + carried[s] - carried[u] + moved * (s != u)``. Under improving, ``carried`` is
    flat; under faking, it is ``native`` itself.
    """

    non_mover: Array  # (K, n)
    start_effect: Array  # (K, n)
    moved: float

    def table(self) -> Array:
        """Spell out every start and report; shape (s, u, n)."""
        moved = self.moved * (1 - np.eye(len(self.non_mover)))[..., None]
        return (self.non_mover - self.start_effect) + self.start_effect[:, None] + moved

    def from_origin(self, rows: Sample) -> Array:
        """Give what each logged person owes to having started elsewhere."""
        start_effect = (rows.origin * self.start_effect).sum(axis=0) - at_level(
            self.start_effect, rows.level
        )
        return start_effect + self.moved * (1 - at_level(rows.origin, rows.level))

    def at(self, rows: Sample) -> Array:
        """Give the expectation for each logged person."""
        return at_level(self.non_mover, rows.level) + self.from_origin(rows)


class Outcomes(NamedTuple):
    """The untreated outcome, and what treatment adds to it."""

    baseline: MeanOutcome
    effect: MeanOutcome

    def carrying(self, ratio: float) -> "Outcomes":
        """Scale what people owe to their origin."""
        return Outcomes(
            *(MeanOutcome(s.non_mover, ratio * s.start_effect, ratio * s.moved) for s in self)
        )

    def residuals(self, rows: Sample) -> Array:
        """Subtract the expected outcome from each logged one."""
        return rows.outcome - self.baseline.at(rows) - rows.treatment * self.effect.at(rows)
