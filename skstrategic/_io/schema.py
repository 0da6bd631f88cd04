"""How to read X and y: learned from the first log, then applied to everything that follows."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from .._core.constraints import Constraints
from .._core.sample import People, Sample, chunks
from .._typing import Array, Column
from .bands import BandColumn, band_column, logged_bands
from .encoder import Encoder, fit_encoder
from .leakage import check_leakage
from .levels import Levels, look_up, one_hot
from .log import Log, read_log
from .manipulable import LevelColumn, find_column, out_of_step
from .table import Table, is_missing, plain, preview

CHUNK = 4096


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
    cost: float | str = 0.0
    ineligible: Column | None = None

    def table(self, X: Any, owner: str = "the policy") -> Table:
        """Check that X has the columns seen in fit."""
        table = Table(X)
        if table.names and self.names and table.names != self.names:
            raise ValueError(
                "The feature names should match those that were passed during fit, in order: "
                f"X has {preview(table.names)}, not {preview(self.names)}. Select them as in fit."
            )
        if table.n_columns != self.n_columns:
            raise ValueError(
                f"X has {table.n_columns} features, but {owner} is expecting {self.n_columns} "
                "features as input. Select the columns as in fit."
            )
        table.names = self.names
        return table

    def fixed(self, table: Table) -> Table:
        """Apply the preprocessor with everyone at one level, so that no trace of theirs is left."""
        return _fixed(table, self.column, self.preprocessor)

    def people(self, table: Table) -> People:
        """Encode everything but the level."""
        fixed = self.fixed(table)
        parts = [self.encoder.transform(fixed, rows) for rows in chunks(table.n_rows, CHUNK)]
        return People(np.concatenate(parts, axis=1), self._cost(table), self.eligible(table))

    def eligible(self, table: Table) -> Array:
        """Mark the people who may be treated."""
        if self.ineligible is None:
            return np.ones(table.n_rows, bool)
        position = table.position(self.ineligible, "ineligible")
        values = table.columns[position]
        codes = look_up(values, [False, True])
        if codes.min() < 0:
            raise ValueError(
                f"{table.label(position)} holds {plain(values[codes.argmin()])!r}, but ineligible= "
                "needs true or false in every row. Fill it in, and keep it unscaled."
            )
        return codes == 0

    def rows(self, table: Table, log: Log) -> Sample:
        """Join X to its log, checking that they agree."""
        level, merged = self.column.read(table), len(log.levels) != len(self.groups)
        # Only the published edges are known exactly; within a band, the log has the last word.
        if (wrong := self.groups[level] != self.published(log)).any():
            position = self.column.positions[0]
            raise out_of_step(table.label(position), table.columns[position], log, wrong.argmax())
        level = level if merged else log.level
        people, n_rows = self.people(table), table.n_rows
        return Sample(
            *(people.features, people.cost, people.eligible, level),
            offers=(log.offers[self.groups] if merged else log.offers).astype(np.float32),
            treatment=log.treatment,
            outcome=log.outcome,
            round=np.zeros(n_rows, int) if log.round is None else log.round,
            id=np.full(n_rows, None) if log.id is None else id_keys(log.id),
            lot=np.zeros(n_rows),
            origin=one_hot(level, len(self.groups)),
        )

    def published(self, log: Log) -> Array:
        """Number a log's levels as the policy does; it may have been kept under finer bands."""
        return self.groups[log.level] if len(log.levels) == len(self.groups) else log.level

    def read_log(self, table: Table, y: Any) -> tuple[Table, Log]:
        """Read a later log, whose levels are those of the first."""
        banded = isinstance(self.column, BandColumn)
        log = read_log(y, None if banded else self.levels.labels)
        if len(log.levels) not in (len(self.levels), len(self.groups)):
            raise ValueError(
                f"y has offers for {len(log.levels)} bands, but the policy has "
                f"{len(self.levels)}. Log each round under the policy's own cutpoints."
            )
        return _filled(table, log, y), log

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

    def with_costs(self, cost: float | str, ineligible: Column | None) -> "Schema":
        """Change the settings that may differ from round to round."""
        return replace(self, cost=cost, ineligible=ineligible)

    def _cost(self, table: Table) -> Array:
        if isinstance(self.cost, Real):
            return np.full(table.n_rows, float(self.cost))
        if not table.names:
            raise ValueError(
                f"cost={self.cost!r} names a column, but X has no names. Pass a frame."
            )
        position = table.position(str(self.cost), "cost")
        cost = table.numbers(position)
        if np.isnan(cost).any():
            raise ValueError(
                f"{table.label(position)} is missing in row {np.isnan(cost).argmax()}, but cost= "
                "needs everyone's cost. Fill it in."
            )
        standardised = np.allclose([cost.mean(), cost.std()], [0, 1], rtol=0, atol=1e-9)
        spans_unit = np.allclose([cost.min(), cost.max()], [0, 1], rtol=0, atol=1e-12)
        if standardised or (spans_unit and len(pd.unique(cost)) > 101):
            raise ValueError(
                f"{table.label(position)} has been rescaled, but cost= needs it in the units "
                "of the outcome. Pass that column through unscaled."
            )
        return cost


def fit_schema(
    X: Any,
    y: Any,
    manipulable: Column | None,
    levels: Any,
    cutpoints: Any,
    preprocessor: Any = None,
) -> tuple[Schema, Table, Log]:
    """Learn how to read X from a first log; also return both, without their blank rows."""
    table, log = Table(X), read_log(y, levels if cutpoints is None else None)
    table = _filled(table, log, y)
    column: LevelColumn | BandColumn
    if cutpoints is None:
        column = find_column(table, log, manipulable)
        if levels is None and (order := table.declared_order(column.positions[0])):
            ranks = look_up(log.levels.labels, order)
            if ranks.min() >= 0 and (np.diff(ranks) < 0).any():
                return fit_schema(
                    X, y, manipulable, log.levels.labels[ranks.argsort()], None, preprocessor
                )
        named, groups = log.levels, np.arange(len(log.levels))
    else:
        column, groups = logged_bands(band_column(table, manipulable, cutpoints), table, log)
        check_leakage(table, column.positions, log.level)
        named = Levels(range(groups[-1] + 1))
    if preprocessor is not None:
        preprocessor = clone(preprocessor).fit(table.data)
    skip = column.positions if preprocessor is None else []
    encoder = fit_encoder(_fixed(table, column, preprocessor), skip)
    schema = Schema(table.names, table.n_columns, named, groups, column, preprocessor, encoder)
    return schema, table, log


def id_keys(ids: Array) -> Array:
    """Make ids comparable after a trip through a file: 7, 7.0 and "7" are one id."""
    if ids.dtype.kind in "iuf":
        return ids.astype(object)
    text = [str(value).strip() for value in ids]
    return np.array(
        [int(n) if (n := t.removesuffix(".0")).isdecimal() else t for t in text], object
    )


def _fixed(table: Table, column: LevelColumn | BandColumn, preprocessor: Any) -> Table:
    if preprocessor is None:
        return table
    if isinstance(column, BandColumn):
        X = table.replaced({column.positions[0]: np.full(table.n_rows, column.edges[-1])})
    else:
        X = column.write(
            table, max(k for k, row in enumerate(column.spellings) if row[0] is not None)
        )
    return Table(preprocessor.transform(X), "preprocessed X")


def _filled(table: Table, log: Log, y: Any) -> Table:
    """Drop the rows that are blank in both X and y."""
    if table.n_rows != len(log.filled):
        raise ValueError(
            f"X and y are out of step: X has {table.n_rows} rows and y has {len(log.filled)}. "
            "Sort, filter and shuffle them together."
        )
    # A fresh index on either side says nothing; two that were reordered differently do.
    if table.is_reordered(y) and not any(i.is_monotonic_increasing for i in (table.index, y.index)):
        table.check_aligned(y, "y")
    if log.filled.all():
        return table
    blank = np.flatnonzero(~log.filled)
    for position, column in enumerate(table.columns):
        if not (missing := is_missing(column[blank])).all():
            raise ValueError(
                f"Row {blank[missing.argmin()]} of y is blank, but {table.label(position)} has a "
                "value there. Fill in the row of y, or drop it from both."
            )
    return table.take(np.flatnonzero(log.filled))
