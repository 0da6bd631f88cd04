"""How to read X and y: learned from the first log, then applied to everything that follows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.utils import gen_batches
from sklearn.utils.validation import validate_data

from .._core.params import by_column
from .._core.sample import AGES, People, Sample
from .._numerics.affine import only_scales
from .._typing import Array
from .bands import BandColumn
from .encoder import Encoder
from .encoding import fit_encoder
from .levels import JOIN, Levels, are_consecutive, key
from .log import Log, log_table, read_log
from .movable import Movable, combined, in_declared_order, logged_columns, separated
from .plausibility import check_distinct, check_features, check_outcomes
from .records import TableRecords, table_of
from .table import Table, is_missing, preview

_BATCH = 4096  # rows encoded at a time, which fit the processor's cache
_WORTH_REFITTING = 0.02  # cells in a mean row that a new encoder must rescue; the models restart


class FittedPolicy(BaseEstimator):
    """Holds the columns seen in fit for ``validate_data``, whose errors name this class."""


@dataclass(frozen=True)
class Schema:
    """The columns of X, and the meaning of each."""

    names: list[str] | None
    n_columns: int
    movable: Movable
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
        fixed = _fixed(table, self.movable, self.preprocessor)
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
        level, merged = self.movable.read(table), len(log.levels) != len(self.groups)
        # Only the published edges are known exactly; within a band, the log has the last word.
        self.movable.check_agrees(table, level, self.published(log), log)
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
        old, fixed = self.encoder, _fixed(table, self.movable, self.preprocessor)
        skip = self.movable.positions if self.preprocessor is None else []
        if (lost := old.lost(fixed, skip)) < _WORTH_REFITTING:
            return self
        pooled = _fixed(table_of(remembered), self.movable, self.preprocessor)
        categorical = fixed.declared_categorical() | {*old.text} - {*old.numeric.tolist()}
        new = fit_encoder(pooled, skip, remembered, categorical)
        rescued = lost - new.lost(fixed, skip)
        return replace(self, encoder=new) if rescued >= _WORTH_REFITTING else self

    def encoded(self, people: People) -> Array:
        """Give remembered people's features under this schema."""
        return self.encoder.transform(_fixed(table_of(people), self.movable, self.preprocessor))

    def published(self, log: Log) -> Array:
        """Number a log's levels as the policy does; it may have been kept under finer bands."""
        return self.groups[log.level] if len(log.levels) == len(self.groups) else log.level

    def read_log(self, table: Table, y: Any, sample_weight: Any = None) -> tuple[Table, Log]:
        """Read a later log, whose levels are those of the first."""
        if not any(isinstance(column, BandColumn) for column in self.movable.columns):
            log = read_log(y, self.levels.labels, sample_weight)
            return _kept(table, log, y), log
        log = read_log(y, None, sample_weight)  # perhaps kept under the first log's finer bands
        known = {len(each): each for each in (self.logged_levels, self.levels)}
        if len(log.levels) not in known:
            raise ValueError(
                f"y has offers for {len(log.levels)} bands, but the policy has "
                f"{len(self.levels)}. Log each round under the policy's own cutpoints."
            )
        if len(self.movable.columns) > 1:
            log = read_log(y, known[len(log.levels)].labels, sample_weight)
        return _kept(table, log, y), log

    @property
    def levels(self) -> Levels:
        """The levels that the policy tells apart."""
        return self.movable.levels

    @property
    def groups(self) -> Array:
        """The policy's level for each logged one."""
        return self.movable.free.groups

    @property
    def firsts(self) -> Array:
        """The first logged level in each of the policy's levels."""
        return self.movable.free.firsts

    @property
    def logged_levels(self) -> Levels:
        """The levels that the models tell apart."""
        sizes = ((c.levels, len(c.groups)) for c in self.movable.columns)
        return combined([own if len(own) == n else Levels(range(n)) for own, n in sizes])

    def _records(self, table: Table) -> TableRecords:
        return TableRecords(self.movable, table, np.arange(table.n_rows))


def fit_schema(
    X: Any,
    y: Any,
    manipulable: Any,
    levels: Any,
    cutpoints: Any,
    preprocessor: Any = None,
    sample_weight: Any = None,
) -> tuple[Schema, Table, Log]:
    """Learn how to read X from a first log; also return both, without rows that do not count."""
    table, stated = Table(X), by_column(manipulable, levels, cutpoints)
    log = read_log(y, stated[0][1] if len(stated) == 1 else None, sample_weight)
    table = _kept(table, log, y)
    if len(stated) == 1 and (n_joined := _n_joined(log, table)) > 1:
        if manipulable is not None:
            raise ValueError(
                f"y has offers for {n_joined} movable columns. List them all in manipulable=."
            )
        stated = [(None, None, cutpoints)] * n_joined
    movable, log = _located(table, log, stated, lambda names: read_log(y, names, sample_weight))
    # The encoder standardises anyway, and a scaler's extremes would be some people's own numbers.
    preprocessor = None if only_scales(preprocessor) else clone(preprocessor).fit(table.data, None)
    skip = movable.positions if preprocessor is None else []
    encoder = fit_encoder(_fixed(table, movable, preprocessor), skip, log)
    return Schema(table.names, table.n_columns, movable, preprocessor, encoder), table, log


def check_order(schema: Schema, table: Table, stated: list[tuple[Any, Any, Any]]) -> None:
    """Refuse named levels whose order, taken from the log's columns, looks like an accident."""
    for column, (_, given, _) in zip(schema.movable.columns, cycle(stated)):
        labels = column.levels.labels.tolist()
        names = [key(label) for label in labels]
        words = all(isinstance(name, str) for name in names)
        if given is not None or not words or are_consecutive(names):
            continue
        alphabetical = any(each == sorted(each, key=str) for each in (labels, names))
        if alphabetical and table.declared_order(column.positions[0]) is None:
            raise ValueError(
                f"monotone needs the order of the levels, but y's columns give {preview(labels)}, "
                "which is that of the alphabet. List them from lowest to highest with levels=."
            )


def _located(
    table: Table, log: Log, stated: list[tuple[Any, Any, Any]], read: Callable[[Any], Log]
) -> tuple[Movable, Log]:
    """Find the movable columns, and ``read`` the log again if its levels need another order."""
    found = separated(log.levels.labels, len(stated))
    parts = [Levels(own if given is None else given) for (_, given, _), own in zip(stated, found)]
    while True:
        if (names := combined(parts).labels.tolist()) != log.levels.labels.tolist():
            log = read(names)
        movable = logged_columns(table, log, stated, parts)
        each = zip(movable.columns, parts, stated)
        parts = [in_declared_order(c, table, own) if s[1] is None else own for c, own, s in each]
        if combined(parts).labels.tolist() == names:
            return movable, log


def _n_joined(log: Log, table: Table) -> int:
    """Count the columns that a log's levels join, unless one column of X holds them as they are."""
    parts = [*zip(*(str(key(label)).split(JOIN) for label in log.levels.labels))]
    complete = np.prod([len({*part}) for part in parts]) == len(log.levels)
    whole = any(JOIN in str(column[0]) for column in table.columns if column.dtype == object)
    return len(parts) if complete and not whole else 1


def _fixed(table: Table, movable: Movable, preprocessor: Any) -> Table:
    """Apply the preprocessor with everyone at one level, so that no trace of theirs is left."""
    if preprocessor is None:
        return table
    X = table.replaced({j: v for c in movable.columns for j, v in c.cells(table).items()})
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
