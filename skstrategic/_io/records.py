"""The user's own rows, kept so that any setting can be applied to them later."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .._core.grid import Grid
from .._core.problem import Problem
from .._core.sample import People
from .._core.variables import Variable
from .._typing import Array, Column
from .levels import look_up
from .movable import Movable
from .table import Table, plain


@dataclass(frozen=True)
class TableRecords:
    """Some ``rows`` of a table. Selecting among them copies nothing."""

    movable: Movable
    table: Table
    rows: Array

    @property
    def grid(self) -> Grid:
        """How the logged levels combine those of the movable columns."""
        return self.movable.grid

    def __getitem__(self, rows: Array | slice) -> "TableRecords":
        return TableRecords(self.movable, self.table, self.rows[rows])

    def __add__(self, other: "TableRecords") -> "TableRecords":
        rows = np.concatenate([self.rows, other.rows + self.table.n_rows])
        return TableRecords(self.movable, self.table.stacked(other.table), rows)

    def detached(self) -> "TableRecords":
        """Copy these rows, and let go of the table that they were selected from."""
        return replace(self, table=self.table.take(self.rows), rows=np.arange(len(self.rows)))

    def costs(self, column: str) -> Array:
        """Read the column that ``cost=`` names."""
        if not self.table.names:
            raise ValueError(f"cost={column!r} names a column, but X has no names. Pass a frame.")
        position = self.table.position(column, "cost")
        cost = self.table.numbers(position, self.rows)
        if np.isnan(cost).any():
            raise ValueError(
                f"{self.table.label(position)} is missing in {np.isnan(cost).sum()} rows, of this "
                "round or of earlier ones, but cost= needs everyone's cost. Fill it in."
            )
        return cost

    def flags(self, column: Column) -> Array:
        """Read the column that ``ineligible=`` names."""
        position = self.table.position(column, "ineligible")
        values = self.table.columns[position][self.rows]
        codes = look_up(values, [False, True])
        if (codes < 0).any():
            raise ValueError(
                f"{self.table.label(position)} holds {plain(values[codes.argmin()])!r}, but "
                "ineligible= needs true or false in every row. Fill it in, and keep it unscaled."
            )
        return codes == 1

    def values(self, variable: Variable) -> Array:
        """Read any column as numbers."""
        if not variable.labels:
            return self.table.numbers(variable.position, self.rows)
        codes = look_up(self.table.columns[variable.position][self.rows], variable.labels)
        return np.where(codes < 0, np.nan, codes)

    def at_level(self, level: int) -> Any:
        """Give X with everyone at one level."""
        return self.movable.write(self.table.take(self.rows), level)


def table_of(people: People) -> Table:
    """Give these people's own rows of X."""
    assert isinstance(people.records, TableRecords)
    return people.records.table.take(people.records.rows)


def check_costs(people: People, problem: Problem) -> None:
    """Refuse a whole column of costs that has gaps, or that a scaler has been through."""
    cost = problem.costs(people)
    standardised = np.allclose([cost.mean(), cost.std()], [0, 1], rtol=0, atol=1e-9)
    spans_unit = np.allclose([cost.min(), cost.max()], [0, 1], rtol=0, atol=1e-12)
    if standardised or (spans_unit and len(pd.unique(cost)) > 101):  # more than percentages
        raise ValueError(
            f"X column {problem.cost!r} has been rescaled, but cost= needs it in the units of the "
            "outcome. Pass that column through unscaled."
        )
