"""The movable columns of X together. A level is a combination of theirs, spelt as in ``2|low``."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from .._core.constraints import Constraints
from .._core.grid import Grid
from .._typing import Array
from .bands import BandColumn, band_column, logged_bands
from .leakage import check_leakage
from .levels import JOIN, Levels, check_level_count, look_up
from .log import Log, infer_levels
from .manipulable import LevelColumn, find_column, labelled_column, out_of_step
from .table import Table, preview


@dataclass(frozen=True)
class Movable:
    """The models work on the ``grid`` of the levels that were logged.

    The groups of ``free`` map those to the ``levels`` that the policy tells apart, which are fewer
    only where ``cutpoints`` merges logged bands.
    """

    columns: list[LevelColumn | BandColumn]

    def __post_init__(self) -> None:
        check_level_count(len(self.grid), "The combination of the movable columns")
        if len({*self.positions}) < len(self.positions):
            raise ValueError("manipulable= names one column of X twice. List each once.")

    @cached_property
    def positions(self) -> list[int]:
        """Where in X the columns are."""
        return [position for column in self.columns for position in column.positions]

    @cached_property
    def grid(self) -> Grid:
        """The logged levels."""
        return Grid(tuple(len(column.groups) for column in self.columns))

    @cached_property
    def levels(self) -> Levels:
        """The policy's levels."""
        return combined([column.levels for column in self.columns])

    @cached_property
    def free(self) -> Constraints:
        """The constraints of a policy that has no rules."""
        shape = tuple(len(column.levels) for column in self.columns)
        each = (column.groups[at] for column, at in zip(self.columns, self.grid.coordinates))
        return Constraints(np.ravel_multi_index(tuple(each), shape), shape=shape)

    def read(self, table: Table, optional: Array | bool = False) -> Array:
        """Number each row's logged level; an ``optional`` row may lack one, and gets -1."""
        codes = np.array([column.read(table, optional) for column in self.columns])
        level = np.ravel_multi_index(tuple(codes), self.grid.shape, "clip")
        return np.where(codes.min(axis=0) < 0, -1, level)

    def write(self, table: Table, level: int) -> Any:
        """Copy X with everyone at one logged level."""
        pairs = zip(self.columns, self.grid.coordinates[:, level])
        return table.replaced({j: v for c, k in pairs for j, v in c.cells(table, k).items()})

    def check_agrees(self, table: Table, level: Array, logged: Array, log: Log) -> None:
        """Refuse a row whose ``level`` in X is not the policy's level that was ``logged``."""
        found = (np.unravel_index(a, self.free.shape) for a in (self.free.groups[level], logged))
        for column, ours, theirs in zip(self.columns, *found):
            if (wrong := ours != theirs).any():
                j = column.positions[0]
                raise out_of_step(table.label(j), table.columns[j], log, wrong.argmax())


def combined(parts: list[Levels]) -> Levels:
    """Name the combinations of several columns' levels."""
    if len(parts) == 1:
        return parts[0]
    names = [[*map(str, part.labels.tolist())] for part in parts]
    if clashes := [name for each in names for name in each if JOIN in name]:
        raise ValueError(
            f"The levels {preview(clashes)} hold {JOIN!r}, which joins columns. Rename them."
        )
    return Levels(map(JOIN.join, product(*names)))


def separated(labels: Array, n_columns: int) -> list[list[Any]]:
    """List each column's levels, from the names of their combinations."""
    if n_columns == 1:
        return [labels.tolist()]
    cells = [[part.strip() for part in str(label).split(JOIN)] for label in labels]
    if {*map(len, cells)} != {n_columns}:
        raise ValueError(
            f"There are {n_columns} movable columns, so each level must join one of each with "
            f"{JOIN!r}, but the levels are {preview(labels)}. Pass make_log the same manipulable=."
        )
    return [infer_levels(names, names) for names in np.array(cells, object).T]


def stated_columns(table: Table, stated: list[tuple[Any, Any, Any]], named: Any) -> Movable:
    """Describe the columns from the user's words, and any ``named`` levels, without a log."""
    if stated[0][0] is None and stated[0][2] is None:
        raise ValueError(
            "Only a fitted learner knows which column people can move. Name it with "
            "manipulable=, and give its levels= or cutpoints=."
        )
    columns: list[LevelColumn | BandColumn] = []
    for d, (column, levels, cutpoints) in enumerate(stated):
        if cutpoints is not None:
            columns.append(band_column(table, column, cutpoints))
        else:
            columns.append(labelled_column(table, column, named[d] if levels is None else levels))
    return Movable(columns)


def logged_columns(
    table: Table, log: Log, stated: list[tuple[Any, Any, Any]], parts: list[Levels]
) -> Movable:
    """Find each column, given a log whose levels are the combinations of these ``parts``."""
    columns: list[LevelColumn | BandColumn] = []
    codes = np.unravel_index(log.level, [*map(len, parts)])
    for (column, _, cutpoints), levels, level in zip(stated, parts, codes):
        own = replace(log, levels=levels, level=level)
        if cutpoints is None:
            columns.append(find_column(table, own, column))
        else:
            columns.append(logged_bands(band_column(table, column, cutpoints), table, own))
        check_leakage(table, columns[-1].positions, level)
    return Movable(columns)


def in_declared_order(column: LevelColumn | BandColumn, table: Table, levels: Levels) -> Levels:
    """Sort a column's levels as its dtype does, if that orders them all."""
    order = table.declared_order(column.positions[0]) if isinstance(column, LevelColumn) else None
    ranks = look_up(levels.labels, order or [])
    return Levels(levels.labels[ranks.argsort()]) if ranks.min() >= 0 else levels
