"""Find the level in X, read it, and set it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._typing import Array, Column
from .leakage import leakage_error
from .levels import Levels, are_consecutive, check_level_count, key, look_up, unknown_level
from .log import Log
from .table import Table, is_missing, parse_numbers, plain, preview

_PROBE = 512  # rows that rule out most columns before any is read whole
_EVIDENT = 10  # rows per level from which a column does not follow the level by chance


@dataclass(frozen=True)
class LevelColumn:
    """Where X holds the level, and what it holds at each one.

    ``positions`` has several entries after one-hot encoding. ``spellings`` has a row per level
    and a column per position, with None for a level whose encoding was never seen.
    """

    positions: list[int]
    spellings: list[list[Any]]
    levels: Levels

    @property
    def groups(self) -> Array:
        """The policy tells all levels apart."""
        return np.arange(len(self.levels))

    def read(self, table: Table, optional: Array | bool = False) -> Array:
        """Number each row's level 0..K-1; an ``optional`` row may lack one, and gets -1."""
        values, known = table.columns[self.positions[0]], [row[0] for row in self.spellings]
        if len(self.positions) > 1:
            values = _signature(table.block(np.array(self.positions), slice(None)))
            known = [None if r[0] is None else _signature(np.c_[r])[0] for r in self.spellings]
        codes = look_up(values, known)
        if not (unread := (codes < 0) & ~np.asarray(optional)).any():
            return codes
        if len(self.positions) > 1:
            raise ValueError(
                f"In row {unread.argmax()}, {' and '.join(map(table.label, self.positions))} spell "
                "an unknown level. In fit they all followed the level; encode it the same way."
            )
        raise unknown_level(values, -1 * unread, table.label(self.positions[0]), known)

    def cells(self, table: Table, level: int | None = None) -> dict[int, Array]:
        """Give the columns that put everyone at ``level``, or else at the top one that was seen."""
        if level is None:
            level = max(k for k, row in enumerate(self.spellings) if row[0] is not None)
        if self.spellings[level][0] is None:
            raise ValueError(
                f"No row shows how {table.label(self.positions[0])} encodes level number "
                f"{level}. Pass X as it was before encoding, with the encoder inside the policy."
            )
        pairs = zip(self.positions, self.spellings[level])
        return {j: np.full(table.n_rows, value) for j, value in pairs}


def labelled_column(table: Table, manipulable: Column, levels: Any) -> LevelColumn:
    """Describe a column that holds the levels under their own names, or only their number."""
    position = table.position(manipulable, "manipulable")
    levels = Levels(levels if np.iterable(levels) else _levels_in(table, position, levels))
    return LevelColumn([position], [[label] for label in levels.labels.tolist()], levels)


def find_column(table: Table, log: Log, manipulable: Column | None) -> LevelColumn:
    """Find the columns that carry the log's level, under any encoding."""
    first = np.zeros(len(log.levels), int)
    first[log.level[::-1]] = np.arange(len(log.level))[::-1]
    positions = _positions(table, log, manipulable, first)
    graded = [j for j in positions if len(pd.unique(table.columns[j][first])) > 2]
    if len(graded) > 1 and len(log.level) >= _EVIDENT * len(log.levels):
        raise leakage_error(table, graded[1])
    seen = np.unique(log.level)
    spellings: list[list[Any]] = [[None] * len(positions) for _ in first]
    for level in seen:
        spellings[level] = [plain(table.columns[j][first[level]]) for j in positions]
    if len(positions) == 1:
        values = _complete([value for (value,) in spellings], log.levels, seen)
        spellings = [[value] for value in values]
    return LevelColumn(positions, spellings, log.levels)


def out_of_step(label: str, found: Array, log: Log, row: int) -> ValueError:
    """Describe a row on whose level X and y disagree."""
    return ValueError(
        f"X and y are out of step: in row {row}, {label} holds {plain(found[row])!r} while y's "
        f"'level' is {plain(log.levels.labels[log.level[row]])!r}, which other rows contradict. "
        "Sort, filter and shuffle them together."
    )


def _levels_in(table: Table, position: int, n_levels: int | None) -> list[Any]:
    """Take the levels from X, where their order is beyond doubt."""
    if (order := table.declared_order(position)) is not None:
        return order
    values = table.columns[position]
    found = {key(value): value for value in pd.unique(values[~is_missing(values)])}
    check_level_count(len(found), table.label(position))
    keys: list[Any] = list(found)
    if all(isinstance(k, float) for k in keys):
        if n_levels and 0 in keys and set(keys) <= set(range(n_levels)):
            return list(range(n_levels))
        return [
            int(k) if k.is_integer() and values.dtype.kind == "f" else found[k]
            for k in sorted(keys)
        ]
    if are_consecutive(sorted(keys, key=str)):
        return [found[k] for k in sorted(keys, key=str)]
    raise ValueError(
        f"{table.label(position)} holds {preview(found.values())}, whose order is unknown. List "
        "them from lowest to highest with levels=."
    )


def _positions(table: Table, log: Log, manipulable: Column | None, first: Array) -> list[int]:
    """List the columns that depend on nothing but the level."""
    twin = first[log.level]
    probe = np.linspace(0, table.n_rows - 1, min(_PROBE, table.n_rows)).astype(int)
    followers = [
        j
        for j, column in enumerate(table.columns)
        if _agree(column[probe], column[twin[probe]]).all() and _agree(column, column[twin]).all()
    ]
    examples, n_seen = np.unique(twin), len(np.unique(twin))  # one row from each level
    spelt = {j: [key(value) for value in table.columns[j][examples]] for j in followers}
    labels = [key(label) for label in log.levels.labels[log.level[examples]]]
    named = [j for j in followers if spelt[j] == labels]
    # A step that drops column names leaves the log's level as the only guide.
    if manipulable is not None and (table.names or not isinstance(manipulable, str)):
        named = [table.position(manipulable, "manipulable")]
        if named[0] not in followers:
            raise _not_the_level(table, named[0], log, twin)
    varying = [j for j in followers if len(set(spelt[j])) > 1]
    if named and len(pd.unique(table.columns[named[0]][examples])) == n_seen:
        others = [j for j in varying if j != named[0] and _is_evident(table.columns[j], n_seen)]
        return named[:1] + others
    if len(set(zip(*(spelt[j] for j in varying)))) == n_seen:
        return varying
    raise ValueError(
        f"No column of X tells y's levels {preview(log.levels.labels)} apart. Either X and y are "
        "out of step; or the movable column is a continuous score, which needs manipulable= and "
        "cutpoints=; or an earlier step such as PCA mixed the level into other columns, and "
        "belongs in preprocessor= instead."
    )


def _agree(a: Array, b: Array) -> Array:
    if a.dtype.kind in "biuf":
        return np.abs(a.astype(float) - b) <= 1e-9 * np.abs(b.astype(float))
    codes, distinct = pd.factorize(np.concatenate([a, b]), use_na_sentinel=False)
    keys = pd.factorize(np.array([key(value) for value in distinct], dtype=object))[0][codes]
    return keys[: len(a)] == keys[len(a) :]


def _is_evident(column: Array, n_seen: int) -> bool:
    commonest = pd.Series(column).value_counts(dropna=False).iloc[0]
    return bool(len(column) - commonest >= _EVIDENT * n_seen / 2)


def _not_the_level(table: Table, position: int, log: Log, twin: Array) -> ValueError:
    column = table.columns[position]
    try:
        check_level_count(len(pd.unique(column)), table.label(position))
    except ValueError as error:
        return ValueError(
            f"{error} If an earlier step such as PCA mixed the level into other columns, pass "
            "that step as preprocessor= instead."
        )
    codes = look_up(column, log.levels.labels.tolist())
    agree = codes == log.level if codes.min() >= 0 else _agree(column, column[twin])
    return out_of_step(table.label(position), column, log, int(agree.argmin()))


def _complete(spellings: list[Any], levels: Levels, seen: Array) -> list[Any]:
    """Spell the levels that nobody reported, if X holds their names or rescales them."""
    labels, known = levels.labels.tolist(), np.array([spellings[i] for i in seen], dtype=object)
    if (look_up(known, labels) != seen).any():
        x, y = parse_numbers(levels.labels), parse_numbers(known)
        # Whole numbers may be an encoder's codes, which has its own for anything unknown.
        if len(seen) < 2 or np.isnan([*x, *y]).any() or not (y % 1).any():
            return spellings
        line = np.polyval(np.polyfit(x[seen], y, 1), x)
        if not np.allclose(line[seen], y, atol=1e-9):
            return spellings
        labels = line.round(12).tolist()
    return [label if value is None else value for value, label in zip(spellings, labels)]


def _signature(indicators: Array) -> Array:
    """Reduce the indicator columns of a level to one number."""
    return (np.sqrt(np.arange(2, len(indicators) + 2)) @ indicators.astype(float)).round(4)
