"""The levels, as combinations of the levels of one or more movable columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from .._typing import Array

_WAVES_PER_COLUMN = 2  # that each further column adds: its own slope, and one bend or product


@dataclass(frozen=True)
class Grid:
    """K levels in the order of ``itertools.product``, over D columns with ``shape`` levels each."""

    shape: tuple[int, ...]

    def __len__(self) -> int:
        return prod(self.shape)

    @property
    def n_columns(self) -> int:
        """The number of movable columns."""
        return len(self.shape)

    @cached_property
    def coordinates(self) -> Array:
        """Each column's level, counted from 0; shape (D, K)."""
        return np.indices(self.shape).reshape(self.n_columns, -1)

    @cached_property
    def ramps(self) -> Array:
        """Each column's level, placed evenly from -1 to 1; shape (D, K)."""
        return 2 * self.coordinates / (np.c_[list(self.shape)] - 1) - 1

    @cached_property
    def steps(self) -> Array:
        """The signed steps in each column that lead from ``s`` to ``u``; shape (D, s, u)."""
        return self.coordinates[:, None] - self.coordinates[..., None]

    @cached_property
    def lines(self) -> list[Array]:
        """For each column, the levels along it at each setting of the others; (K_d, K / K_d)."""
        levels = np.arange(len(self)).reshape(self.shape)
        return [np.moveaxis(levels, d, 0).reshape(size, -1) for d, size in enumerate(self.shape)]

    @cached_property
    def parts(self) -> Array:
        """Matrices that split any function of the level among the columns; shape (D, K, K).

        Each takes its column's main effect, and an equal share of all that is left.
        """
        same = self.steps == 0
        mains = same / same.sum(axis=2, keepdims=True)
        return mains + (np.eye(len(self)) - mains.sum(axis=0)) / self.n_columns

    def blend(self, shares: Array | Sequence[float] | float) -> Array:
        """Give the matrix that keeps a share of each column's part of a function; (K, K)."""
        return np.tensordot(np.broadcast_to(shares, self.n_columns), self.parts, 1)

    def waves(self, most: int) -> tuple[Array, Array]:
        """Give the smoothest products of cosines, (L, K), and how wavy each is.

        One column gets at ``most`` so many, and each further column a few more.
        """
        orders = self.coordinates.sum(axis=0)
        kept = np.argsort(orders, kind="stable")[: most + _WAVES_PER_COLUMN * (self.n_columns - 1)]
        places = (self.coordinates + 0.5) / np.c_[list(self.shape)]
        cosines = np.cos(np.pi * self.coordinates[:, kept, None] * places[:, None])
        return cosines.prod(axis=0), orders[kept]

    def running_max(self, offers: Array) -> Array:
        """Raise each of the offers, (K, n), to the best at or below its level in every column."""
        offers = offers.copy()
        for line in self.lines:
            offers[line] = np.maximum.accumulate(offers[line])
        return offers
