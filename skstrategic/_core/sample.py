"""Observed facts as checked arrays: no setting and no model's output is stored here."""

from dataclasses import dataclass, fields, replace
from typing import Any, Protocol, Self

import numpy as np

from .._numerics.arrays import at_level, fingerprint, take, uniform
from .._typing import Array, Column
from .grid import Grid
from .variables import Variable

AGES = 3  # the earlier policies on which people may still act; the last stands for all before
_LEAST_INCENTIVE = 0.1  # a smaller gap between offers moves too few people to learn from
_LEAST_CHANGE = 0.03  # in an offer, for it to matter which of two people heard of
_HELD_OUT = 1 / 6  # enough to judge a network by, and little to lose from its training
_MOST_TWINS = 12  # more rows with the same features are a kind of person, not one person


class Records(Protocol):
    """Some people's rows of the user's own X. Only the boundary knows what they look like."""

    @property
    def grid(self) -> Grid:
        """How the logged levels combine those of the movable columns."""

    def __getitem__(self, rows: Array | slice) -> Self: ...

    def __add__(self, other: Self) -> Self: ...

    def detached(self) -> Self:
        """Copy these rows, and let go of the table that they were selected from."""

    def costs(self, column: str) -> Array:
        """Read the column that ``cost=`` names."""

    def flags(self, column: Column) -> Array:
        """Read the column that ``ineligible=`` names."""

    def values(self, variable: Variable) -> Array:
        """Read any column as numbers."""

    def at_level(self, level: int) -> Any:
        """Give X with everyone at one level."""


@dataclass(frozen=True)
class People:
    """What a policy may know about people before they choose a level."""

    records: Records
    features: Array  # (n_features, n)

    def __len__(self) -> int:
        return self.features.shape[1]

    def __getitem__(self, rows: Array | slice) -> Self:
        if not isinstance(rows, slice) and rows.dtype == bool:
            rows = np.flatnonzero(rows)
        return type(self)(self.records[rows], *(take(array, rows) for array in self._arrays()))

    def __add__(self, other: Self) -> Self:
        arrays = (np.concatenate(pair, axis=-1) for pair in zip(self._arrays(), other._arrays()))
        return type(self)(self.records + other.records, *arrays)

    @property
    def grid(self) -> Grid:
        """How the logged levels combine those of the movable columns."""
        return self.records.grid

    def detached(self) -> Self:
        """Copy these people for keeping, so that they hold on to nobody else."""
        owned = (array if array.base is None else array.copy() for array in self._arrays())
        return type(self)(self.records.detached(), *owned)

    def _arrays(self) -> list[Array]:
        return [getattr(self, field.name) for field in fields(self)[1:]]


@dataclass(frozen=True)
class Sample(People):
    """People, with what they were offered and what followed."""

    level: Array
    offers: Array  # (n_levels, n)
    published: Array  # (1 + AGES, n_levels, n): by this round's policy, and each earlier one
    start_level: Array  # as on record, or -1
    treatment: Array
    outcome: Array  # NaN while pending
    weight: Array  # how many people each row stands for
    round: Array  # counted from 0
    id: Array  # text, or None where the log has none
    person: Array  # a hash of the log's person_id, or 0
    stamp: Array  # a hash of the log's own names for the round and the id, or 0
    lot: Array  # uniform on [0, 1), drawn once, for subsampling
    fold: Array  # likewise, for holding out; shared by rows that seem to be one person's

    @property
    def people(self) -> People:
        """The same people, without their history."""
        return People(self.records, self.features)

    @property
    def n_levels(self) -> int:
        """The number of levels."""
        return len(self.offers)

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
        """Whether each person had a reason to move."""
        return np.ptp(self.offers, axis=0) > _LEAST_INCENTIVE

    @property
    def heard(self) -> list[Array]:
        """The offers on which someone might act: their own, and then those of earlier policies."""
        return [self.offers, *self.published[1:]]

    @property
    def off_policy(self) -> Array:
        """Whether each person's offers departed from their round's policy, as in a lottery."""
        return np.abs(self.offers - self.published[0]).max(axis=0) > _LEAST_INCENTIVE

    @property
    def offers_changed(self) -> Array:
        """Whether earlier policies had other offers for each person."""
        return np.abs(self.offers - self.published[1:]).max(axis=(0, 1)) > _LEAST_CHANGE

    @property
    def held_out(self) -> Array:
        """A lasting sixth of the rows, on which flexible models must prove themselves."""
        return self.fold < _HELD_OUT

    def observed_since(self, since: tuple[int, int]) -> Array:
        """Mark the outcomes that have arrived, from a first round for each arm on."""
        return self.observed & (self.round >= np.where(self.treatment, since[1], since[0]))

    def count(self, which: Array | slice = slice(None)) -> float:
        """Count the people that some of the rows stand for."""
        return float(self.weight[which].sum())

    def mean(self, values: Array) -> Any:
        """Average over people."""
        return np.average(values, axis=-1, weights=self.weight)

    def with_lots(self, rng: np.random.Generator) -> tuple[Self, Array]:
        """Draw the lots and a random order of the rows, neither depending on how they came."""
        content = fingerprint(self.features, self.offers, self.level, self.treatment)
        order = np.lexsort((self.weight, self.outcome, content))[rng.permutation(len(self))]
        lot, fold = np.empty((2, len(self)))
        lot[order], fold[order] = rng.random((2, len(self)))
        # A network would learn a row by heart from its twins, and seem to predict it.
        likeness = fingerprint(self.features)
        _, group, sizes = np.unique(likeness, return_inverse=True, return_counts=True)
        fold = np.where(sizes[group] <= _MOST_TWINS, uniform(likeness), fold)
        fold = np.where(self.person > 0, uniform(self.person), fold)
        return replace(self, lot=lot, fold=fold), order
