"""Let ``permutation_importance`` shuffle the movable column, yet catch misaligned rows."""

from typing import Any

import numpy as np
from sklearn.linear_model import Ridge

from .._io.encoder import clip_features
from .._io.levels import one_hot
from .._io.log import Log
from .._io.manipulable import LevelColumn
from .._io.schema import Schema
from .._io.table import Table
from .._typing import Array


def level_restored(schema: Schema, table: Table, log: Log, y: Any) -> Table:
    """Put the logged level back into X, if that column alone seems to have been shuffled.

    Offers at every level do not depend on the level reported, so its importance is zero.
    """
    column, logged = schema.column, schema.published(log)
    try:
        level = schema.groups[column.read(table)]
    except ValueError:
        if not isinstance(column, LevelColumn) or len(column.positions) == 1:
            raise
        # With one indicator shuffled, rows no longer spell a level.
        spelt = np.array(column.spellings, dtype=float)[log.level].T
        return Table(table.replaced(dict(zip(column.positions, spelt))))
    if table.is_reordered(y) or not _shuffled_alone(schema, table, level, logged):
        return table
    source = np.empty(len(level), int)
    source[np.argsort(log.level)] = np.argsort(
        column.read(table) if isinstance(column, LevelColumn) else column.scores(table)
    )
    return Table(table.replaced({j: table.columns[j][source] for j in column.positions}))


def _shuffled_alone(schema: Schema, table: Table, level: Array, logged: Array) -> bool:
    """Had whole rows been shuffled, the features would go with X's level and not with y's."""
    if (level == logged).all() or (np.sort(level) != np.sort(logged)).any():
        return False
    x = clip_features(schema.people(table).features).T.astype(float)
    if not x.shape[1]:
        return True
    targets = [one_hot(each, len(schema.levels)).T for each in (level, logged)]
    own, other = (Ridge().fit(x, target).score(x, target) for target in targets)
    return bool(own - other < 8 * np.sqrt(x.shape[1]) / len(x))
