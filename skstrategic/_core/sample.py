"""People and logged rows as checked arrays. People always lie along the last axis."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from .._io.levels import at_level
from .._typing import Array


@dataclass(frozen=True)
class People:
    """What a policy may know about people before they choose a level."""

    features: Array  # (n_features, n)
    cost: Array  # of treating
    eligible: Array

    def __len__(self) -> int:
        return len(self.cost)

    def __getitem__(self, rows: Any) -> Self:
        if isinstance(rows, slice):
            return type(self)(*(array[..., rows] for array in self._arrays()))
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return type(self)(*(array.take(rows, axis=-1) for array in self._arrays()))

    def __add__(self, other: Self) -> Self:
        pairs = zip(self._arrays(), other._arrays())
        return type(self)(*(np.concatenate(pair, axis=-1) for pair in pairs))

    def _arrays(self) -> list[Array]:
        return [getattr(self, field.name) for field in fields(self)]


@dataclass(frozen=True)
class Sample(People):
    """People, with what they were offered and what followed."""

    level: Array
    offers: Array  # (n_levels, n)
    treatment: Array
    outcome: Array  # NaN while pending
    round: Array  # counted from 0
    id: Array  # None where the log has none
    lot: Array  # uniform on [0, 1), drawn once, for sampling and holding out
    origin: Array  # (n_levels, n): the probability of having started at each level

    @property
    def people(self) -> People:
        """The same people, without their history."""
        return People(self.features, self.cost, self.eligible)

    @property
    def n_levels(self) -> int:
        """The number of levels."""
        return len(self.origin)

    @property
    def propensity(self) -> Array:
        """The probability with which each person was treated."""
        return at_level(self.offers, self.level)

    @property
    def observed(self) -> Array:
        """Whether each outcome has arrived."""
        return ~np.isnan(self.outcome)

    @property
    def incentivised(self) -> Array:
        """Whether each person faced an incentive to move."""
        return np.ptp(self.offers, axis=0) > 0.1

    @property
    def held_out(self) -> Array:
        """A lasting sixth of the rows, on which flexible models must prove themselves."""
        return (self.lot * 6e6).astype(int) % 6 == 0


def chunks(n_rows: int, size: int) -> Iterator[slice]:
    """Cut ``n_rows`` into runs that fit the processor's cache."""
    return (slice(start, start + size) for start in range(0, n_rows, size))


def fingerprint(*arrays: Array) -> Array:
    """Hash each row's numbers, to the precision of float32."""
    state = np.zeros(arrays[0].shape[-1], np.uint64)
    for array in arrays:
        for line in np.atleast_2d(array):
            state ^= (line.astype(np.float32) + np.float32(0)).view(np.uint32)
            state *= np.uint64(0x9E3779B97F4A7C15)
            state ^= state >> np.uint64(29)
    return state


def shuffled(rows: Sample, rng: np.random.Generator) -> Array:
    """Give a random order of the rows that is the same however they were sorted."""
    content = fingerprint(rows.features, rows.offers, rows.level, rows.treatment)
    return np.lexsort((rows.outcome, content))[rng.permutation(len(rows))]
