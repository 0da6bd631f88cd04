"""How to read X and y: learned from the first log, then applied to everything that follows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.utils import gen_batches
from sklearn.utils.validation import validate_data

from .._core.constraints import Constraints
from .._core.sample import AGES, People, Sample
from .._typing import Array, Column
from .bands import BandColumn, band_column, logged_bands
from .encoder import Encoder
from .encoding import fit_encoder
from .leakage import check_leakage
from .levels import Levels, are_consecutive, key, look_up
from .log import Log, log_table, read_log
from .manipulable import LevelColumn, find_column, out_of_step
from .plausibility import check_distinct, check_features, check_outcomes
from .records import TableRecords, table_of
from .table import Table, is_missing, preview

_BATCH = 4096  # rows encoded at a time, which fit the processor's cache
_WORTH_REFITTING = 0.02  # cells in a mean row that a new encoder must rescue; the models restart


class FittedPolicy(BaseEstimator):
    """Holds the columns seen in fit for ``validate_data``, whose errors name this class."""


@dataclass(frozen=True)
class Schema:
    """The columns of X, and the meaning of each.

    The models work on the levels that were logged. ``groups`` maps those to the ``levels`` that
    the policy tells apart, which are fewer only where ``cutpoints`` merges logged bands.
    """

    names: list[str] | None
    n_columns: int
    levels: Levels
    groups: Array
    column: LevelColumn | BandColumn
    preprocessor: Any
    encoder: Encoder

    def table(self, X: Any) -> Table:
        """Check that X has the columns seen in fit; an array is taken to have them in order."""
        table = Table(X, names=self.names)
        names = (table.names, self.names) if self.names else (None, None)
        if table.n_columns != self.n_columns or names[0] != names[1]:
            named = names[0] != names[1]
            fitted = FittedPolicy()
            seen = pd.DataFrame(columns=self.names if named else range(self.n_columns))
            given = pd.DataFrame(columns=table.names if named else range(table.n_columns))
            validate_data(fitted, seen, skip_check_array=True)
            validate_data(fitted, given, reset=False, skip_check_array=True)
        table.names = self.names
        return table

    def name(self, position: Any) -> str:
        """Give a column's name, or make one up as scikit-learn does."""
        return self.names[position] if self.names else f"x{position}"

    def batches(self, table: Table) -> Iterator[tuple[slice, People]]:
        """Encode everything but the level, for a few people at a time."""
        fixed = _fixed(table, self.column, self.preprocessor)
        records = self._records(table)
        self.encoder.check_spelling(fixed)
        for rows in gen_batches(table.n_rows, _BATCH):
            yield rows, People(records[rows], self.encoder.transform(fixed, rows))

    def people(self, table: Table) -> People:
        """Encode everything but the level."""
        features = np.concatenate([people.features for _, people in self.batches(table)], axis=1)
        return People(self._records(table), features)

    def unencoded(self, table: Table) -> People:
        """Give people without their features, for what needs only their own columns."""
        return People(self._records(table), np.zeros((0, table.n_rows)))

    def sample(self, table: Table, log: Log, earlier: Sample | None = None) -> Sample:
        """Join X to its log, checking that they agree, with each other and with ``earlier``."""
        level, merged = self.column.read(table), len(log.levels) != len(self.groups)
        # Only the published edges are known exactly; within a band, the log has the last word.
        if (wrong := self.groups[level] != self.published(log)).any():
            position = self.column.positions[0]
            raise out_of_step(table.label(position), table.columns[position], log, wrong.argmax())
        people, n_rows = self.people(table), table.n_rows
        offers = (log.offers[self.groups] if merged else log.offers).astype(np.float32)
        sample = Sample(
            people.records,
            people.features,
            level=level if merged else log.level,
            offers=offers,
            published=np.broadcast_to(offers, (1 + AGES, *offers.shape)),
            start_level=np.full(n_rows, -1) if merged else log.start_level,
            treatment=log.treatment,
            outcome=log.outcome,
            weight=log.weight,
            round=log.round,
            id=log.id,
            person=log.person,
            stamp=log.stamp,
            lot=np.zeros(n_rows),
            fold=np.zeros(n_rows),
        )
        check_distinct(sample)
        check_outcomes(log.outcome, log.checked, earlier)
        check_features(sample, self.encoder.feature_names)
        return sample

    def refitted(self, table: Table, remembered: Sample) -> "Schema":
        """Learn the encoding afresh, if that expresses more of a new ``table``."""
        old, fixed = self.encoder, _fixed(table, self.column, self.preprocessor)
        skip = self.column.positions if self.preprocessor is None else []
        if (lost := old.lost(fixed, skip)) < _WORTH_REFITTING:
            return self
        pooled = _fixed(table_of(remembered), self.column, self.preprocessor)
        categorical = fixed.declared_categorical() | {*old.text} - {*old.numeric.tolist()}
        new = fit_encoder(pooled, skip, remembered, categorical)
        rescued = lost - new.lost(fixed, skip)
        return replace(self, encoder=new) if rescued >= _WORTH_REFITTING else self

    def encoded(self, people: People) -> Array:
        """Give remembered people's features under this schema."""
        return self.encoder.transform(_fixed(table_of(people), self.column, self.preprocessor))

    def published(self, log: Log) -> Array:
        """Number a log's levels as the policy does; it may have been kept under finer bands."""
        return self.groups[log.level] if len(log.levels) == len(self.groups) else log.level

    def read_log(self, table: Table, y: Any, sample_weight: Any = None) -> tuple[Table, Log]:
        """Read a later log, whose levels are those of the first."""
        banded = isinstance(self.column, BandColumn)
        log = read_log(y, None if banded else self.levels.labels, sample_weight)
        if len(log.levels) not in (len(self.levels), len(self.groups)):
            raise ValueError(
                f"y has offers for {len(log.levels)} bands, but the policy has "
                f"{len(self.levels)}. Log each round under the policy's own cutpoints."
            )
        return _kept(table, log, y), log

    @property
    def firsts(self) -> Array:
        """The first logged level in each of the policy's levels."""
        return Constraints(self.groups).firsts

    @property
    def cutpoints(self) -> Array:
        """The edges between the policy's bands."""
        assert isinstance(self.column, BandColumn)
        return np.array(self.column.edges)[self.firsts[1:] - 1]

    def summed(self, shares: Array) -> Array:
        """Add up shares of the logged levels into shares of the policy's levels."""
        return np.add.reduceat(shares, self.firsts)

    @property
    def logged_levels(self) -> Levels:
        """The levels that the models tell apart."""
        merged = len(self.groups) > len(self.levels)
        return Levels(range(len(self.groups))) if merged else self.levels

    def _records(self, table: Table) -> TableRecords:
        return TableRecords(self.column, table, np.arange(table.n_rows))


def fit_schema(
    X: Any,
    y: Any,
    manipulable: Column | None,
    levels: Any,
    cutpoints: Any,
    preprocessor: Any = None,
    sample_weight: Any = None,
) -> tuple[Schema, Table, Log]:
    """Learn how to read X from a first log; also return both, without rows that do not count."""
    table, log = Table(X), read_log(y, levels if cutpoints is None else None, sample_weight)
    table = _kept(table, log, y)
    column: LevelColumn | BandColumn
    if cutpoints is None:
        column = find_column(table, log, manipulable)
        if levels is None and (order := table.declared_order(column.positions[0])):
            ranks = look_up(log.levels.labels, order)
            if ranks.min() >= 0 and (np.diff(ranks) < 0).any():
                levels = log.levels.labels[ranks.argsort()]
                return fit_schema(X, y, manipulable, levels, None, preprocessor, sample_weight)
        named, groups = log.levels, np.arange(len(log.levels))
    else:
        column, groups = logged_bands(band_column(table, manipulable, cutpoints), table, log)
        check_leakage(table, column.positions, log.level)
        named = Levels(range(groups[-1] + 1))
    if preprocessor is not None:
        preprocessor = clone(preprocessor).fit(table.data, None)
    skip = column.positions if preprocessor is None else []
    encoder = fit_encoder(_fixed(table, column, preprocessor), skip, log)
    schema = Schema(table.names, table.n_columns, named, groups, column, preprocessor, encoder)
    return schema, table, log


def check_order(schema: Schema, table: Table) -> None:
    """Refuse named levels whose order, taken from the log's columns, looks like an accident."""
    labels, column = schema.levels.labels.tolist(), schema.column
    names = [key(label) for label in labels]
    if not all(isinstance(name, str) for name in names) or are_consecutive(names):
        return
    alphabetical = any(each == sorted(each, key=str) for each in (labels, names))
    if alphabetical and table.declared_order(column.positions[0]) is None:
        raise ValueError(
            f"monotone needs the order of the levels, but y's columns give {preview(labels)}, "
            "which is that of the alphabet. List them from lowest to highest with levels=."
        )


def _fixed(table: Table, column: LevelColumn | BandColumn, preprocessor: Any) -> Table:
    """Apply the preprocessor with everyone at one level, so that no trace of theirs is left."""
    if preprocessor is None:
        return table
    if isinstance(column, BandColumn):
        X = table.replaced({column.positions[0]: np.full(table.n_rows, column.edges[-1])})
    else:
        X = column.write(
            table, max(k for k, row in enumerate(column.spellings) if row[0] is not None)
        )
    return Table(preprocessor.transform(X), "preprocessed X")


def _kept(table: Table, log: Log, y: Any) -> Table:
    """Drop the rows that are blank in both X and y, or have no weight."""
    if table.n_rows != len(log.kept):
        raise ValueError(
            f"X and y are out of step: X has {table.n_rows} rows and y has {len(log.kept)}. "
            "Sort, filter and shuffle them together."
        )
    # A fresh index on either side says nothing; two that were reordered differently do.
    indexes = table.index, log_table(y).index
    if not any(index is None or index.is_monotonic_increasing for index in indexes):
        table.check_aligned(y, "y")
    if log.kept.all():
        return table
    blank = np.flatnonzero(log.blank)
    for position, column in enumerate(table.columns):
        if not (missing := is_missing(column[blank])).all():
            raise ValueError(
                f"Row {blank[missing.argmin()]} of y is blank, but {table.label(position)} has a "
                "value there. Fill in the row of y, or drop it from both."
            )
    return table.take(np.flatnonzero(log.kept))
