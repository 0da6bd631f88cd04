"""Mean outcomes for every starting level and reported level."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._numerics.arrays import at_level
from .._typing import Array
from .grid import Grid
from .sample import Sample


class MeanOutcome(NamedTuple):
    """A mean outcome, or an effect, as a function of where someone started and ended.

    Someone who starts at ``s`` and reports ``u`` has
    ``non_mover[u] + start_effect[s] - start_effect[u] + moved * (s != u)``. Under improving,
    ``start_effect`` is flat; under faking, it is ``non_mover`` itself.
    """

    non_mover: Array  # (K, n)
    start_effect: Array  # (K, n)
    moved: float

    def table(self, less: Array | float = 0.0) -> Array:
        """Spell out every start and report, ``less`` an amount for each person; (s, u, n)."""
        table = (self.non_mover - self.start_effect + self.moved - less) + self.start_effect[
            :, None
        ]
        table[np.diag_indices(len(table))] = self.non_mover - less
        return table

    def at(self, level: Array, start: Array) -> Array:
        """Give each person's mean, from their report and their start posterior, (K, n)."""
        own = at_level(self.non_mover - self.start_effect, level)
        brought = (start * self.start_effect).sum(axis=0)
        return own + brought + self.moved * (1 - at_level(start, level))


class Outcomes(NamedTuple):
    """The untreated outcome, and what treatment adds to it."""

    baseline: MeanOutcome
    effect: MeanOutcome

    def rescaled(self, grid: Grid, ratios: Array) -> "Outcomes":
        """Scale what people owe to their start in each column."""
        blend = grid.blend(ratios)
        return Outcomes(*(MeanOutcome(a, blend @ b, ratios.mean() * moved) for a, b, moved in self))

    def faked(self, grid: Grid, shares: Sequence[float] | float) -> "Outcomes":
        """Suppose that this share of every move is faked, or in each column its own."""
        blend = grid.blend(shares)
        return Outcomes(*(MeanOutcome(part.non_mover, blend @ part.non_mover, 0) for part in self))

    def at(self, sample: Sample, start: Array) -> Array:
        """Give each logged person's mean outcome, in the arm that they were in."""
        baseline, effect = (part.at(sample.level, start) for part in self)
        return baseline + sample.treatment * effect
