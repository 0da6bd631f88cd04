"""Let ``permutation_importance`` shuffle the movable column, yet catch misaligned rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.linear_model import Ridge

from .._core.interfaces import OutcomeModel
from .._core.sample import People
from .._io.log import Log
from .._io.manipulable import LevelColumn
from .._io.schema import Schema
from .._io.table import Table
from .._numerics.arrays import at_level, clip_features, mean_and_error, one_hot
from .._typing import Array

_CLEARLY = 3  # standard errors
_ROWS = 20_000


def level_restored(
    schema: Schema, table: Table, log: Log, y: Any, outcome: Callable[[], OutcomeModel]
) -> Table:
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
    if (
        (level == logged).all()
        or (np.sort(level) != np.sort(logged)).any()
        or table.is_reordered(y)
    ):
        return table
    people = schema.people(table)
    if _go_with(people, level, logged) or _mislead(people[:_ROWS], log, outcome()):
        return table  # whole rows are out of step, which the caller will refuse
    source = np.empty(len(level), int)
    source[np.argsort(log.level)] = np.argsort(
        column.read(table) if isinstance(column, LevelColumn) else column.scores(table)
    )
    return Table(table.replaced({j: table.columns[j][source] for j in column.positions}))


def _go_with(people: People, level: Array, logged: Array) -> bool:
    """Tell whether the features predict X's level clearly better than y's."""
    x = clip_features(people.features).T.astype(float)
    if not x.shape[1]:
        return False
    targets = [one_hot(each, level.max() + 1).T for each in (level, logged)]
    own, other = (Ridge().fit(x, target).score(x, target) for target in targets)
    return bool(own - other >= 8 * np.sqrt(x.shape[1]) / len(x))


def _mislead(people: People, log: Log, model: OutcomeModel) -> bool:
    """Tell whether y's outcomes are predicted clearly worse with the features than without."""
    level, treatment, outcome = (a[: len(people)] for a in (log.level, log.treatment, log.outcome))
    if not (known := ~np.isnan(outcome)).any():
        return False
    baseline, effect = (part.non_mover for part in model.predict(people))
    own = at_level(baseline, level) + treatment * at_level(effect, level)
    average = baseline.mean(axis=1)[level] + treatment * effect.mean(axis=1)[level]
    excess = ((outcome - own) ** 2 - (outcome - average) ** 2)[known]
    mean, error = mean_and_error(excess, np.ones(len(excess)))
    return mean > _CLEARLY * error
