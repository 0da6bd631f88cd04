"""Let ``permutation_importance`` shuffle the movable column, and nothing else be out of step."""

import numpy as np
import pandas as pd

from .._io.log import Log
from .._io.schema import Schema
from .._io.table import Table
from .._numerics.arrays import fingerprint
from .._typing import Array


class AlignedRows:
    """The rows last scored, with their movable column.

    ``permutation_importance`` scores the rows whole before it shuffles a column. If they come
    back with nothing but the movable one changed, they are the same people, and no offer depends
    on it. Any other X is left as it is, to be refused if it disagrees with the log.
    """

    def __init__(self) -> None:
        self._last: tuple[pd.MultiIndex, pd.MultiIndex, dict[int, Array]] | None = None

    def recognised(self, schema: Schema, table: Table, log: Log) -> Table:
        """Give X as it was first seen with this log, if only its movable column differs."""
        logged = log.offers, log.level, log.treatment, np.nan_to_num(log.outcome)
        decisions, people = identities(*logged), identities(*logged, schema.people(table).features)
        last = self._last
        if last and (source := last[1].get_indexer(people)).min() >= 0:
            return Table(table.replaced({j: values[source] for j, values in last[2].items()}))
        level = schema.groups[schema.movable.read(table)]
        is_new = last is None or last[0].get_indexer(decisions).min() < 0
        if is_new and (level == schema.published(log)).all():
            columns = {j: table.columns[j].copy() for j in schema.movable.positions}
            self._last = decisions, people, columns
        return table


def identities(*facts: Array) -> pd.MultiIndex:
    """Name rows by their content, numbering those that are alike."""
    content = pd.Series(fingerprint(*facts))
    return pd.MultiIndex.from_arrays([content, content.groupby(content).cumcount()])
