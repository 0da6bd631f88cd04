"""People whose costs are known, and who never err."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from .._core.interfaces import Pool, Response, with_inertia
from .._typing import Array, Traced


@dataclass(frozen=True)
class BestResponse(Response):
    """Everyone takes the level with the best offer less its cost, and stays put in a tie."""

    start: Traced
    move_cost: Array
    exact = True

    def __getitem__(self, rows: Array | slice) -> "BestResponse":
        return replace(self, start=self.start[:, rows])

    def transitions(self, offers: Array) -> Array:
        """Give the probability of starting at ``s`` and reporting ``u``; shape (s, u, n)."""
        levels = np.arange(len(offers))[:, None]
        return self.start[:, None] * (self._ends(offers)[:, None] == levels)

    def reporting(self, offers: Array, level: Array) -> Array:
        """Give the probability of reporting each person's ``level`` from each start; (s, n)."""
        return (self._ends(offers) == level).astype(float)

    def menu_values(self, menus: Array, gain: Array, baseline: Array | None) -> Array:
        """Value every menu for every person; shape (n_menus, n)."""
        ends, (n_levels, n_menus) = self._ends(menus), menus.shape
        cells = (n_levels * np.arange(n_levels) + ends.T).ravel()
        layout, shape = (cells, n_levels * np.arange(n_menus + 1)), (n_menus, n_levels**2)

        def total(weights: Array, table: Array) -> Array:
            by_cell = (self.start[:, None] * table).reshape(shape[1], -1)
            return sparse.csr_array((weights.T.ravel(), *layout), shape) @ by_cell

        values = total(np.take_along_axis(menus, ends, axis=0), gain)
        return values if baseline is None else values + total(np.ones(ends.shape), baseline)

    def pooled(self, members: Array) -> Pool:
        """All who start alike respond alike, so one stand-in serves each menu."""
        stand_ins = replace(self, start=np.ones((len(self.start), len(members))))
        return Pool(stand_ins, np.eye(len(members)), members)

    def _ends(self, offers: Array) -> Array:
        """Give the level reported from each start; shape (s, n)."""
        by_person = np.ascontiguousarray(offers.T)
        return np.array([to[(by_person[:, to] - cost).argmax(axis=1)] for to, cost in self._reach])

    @cached_property
    def _reach(self) -> list[tuple[Array, Array]]:
        """For each start, the levels that an offer could pay for, and their costs."""
        return [(np.flatnonzero(row < 1), row[row < 1]) for row in with_inertia(self.move_cost)]
