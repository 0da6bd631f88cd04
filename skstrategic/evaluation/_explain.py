"""Tables that say what a policy does to a person, and to a population."""

from typing import Any

import numpy as np
import pandas as pd

from .._estimation.value_model import ValueModel
from .._io.log import OFFER
from .._io.schema import Schema
from .._io.table import Table
from .._numerics.arrays import at_level
from .._typing import Array


def person_table(model: ValueModel, schema: Schema, table: Table, offers: Array) -> pd.DataFrame:
    """List each person's offers, likeliest move, and what it gains."""
    level, parts = schema.column.read(table), []
    for rows, forecast in model.forecasts(schema.people(table)):
        start, shown, everyone = level[rows], offers[:, rows], np.arange(len(forecast))
        moves = forecast.transitions(shown)[start, :, everyone].T
        moves = moves / moves.sum(axis=0)
        worth = forecast.rewards(shown)[start, :, everyone].T
        end = moves.argmax(axis=0)
        gains = [at_level(each, end) - at_level(each, start) for each in (shown, worth)]
        parts.append([end, 1 - at_level(schema.summed(moves), schema.groups[start]), *gains])
    end, move_probability, offer_gain, value_gain = (np.concatenate(part) for part in zip(*parts))
    labels = schema.levels.labels
    columns = {
        "level": labels[schema.groups[level]],
        **{f"{OFFER}{label}": offer for label, offer in zip(labels, offers[schema.firsts])},
        "predicted_level": labels[schema.groups[end]],
        "move_probability": move_probability,
        "offer_gain": offer_gain,
        "value_gain": value_gain,
    }
    return pd.DataFrame(columns, index=table.index)


def impact_table(
    model: ValueModel, schema: Schema, table: Table, offers: Array, by: Any
) -> pd.DataFrame:
    """Average, by group, what happens if nobody moves and what happens when they do."""
    groups, parts = _groups(table, by), []
    for rows, forecast in model.forecasts(schema.people(table)):
        shown, stages = offers[:, rows], (forecast.unmoved(), forecast)
        treated, values = [s.treated(shown) for s in stages], [s.values(shown) for s in stages]
        parts.append([1 - forecast.transitions(shown).trace(), *treated, *values])
    names = [
        "share_moved",
        "share_treated_before",
        "share_treated_after",
        "value_before",
        "value_after",
    ]
    grouped = pd.DataFrame(np.concatenate(parts, axis=1).T, columns=names).groupby(
        groups, dropna=False
    )
    return pd.concat([grouped.size().rename("n_samples"), grouped.mean()], axis=1)


def _groups(table: Table, by: Any) -> pd.Series:
    if by is None:
        return pd.Series(np.full(table.n_rows, "everyone"), name="group")
    if np.ndim(by) == 0:
        return pd.Series(table.columns[table.position(by, "by")], name=by)
    return pd.Series(table.per_row(by, "by"), name="group")
