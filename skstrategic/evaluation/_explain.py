"""Describe the choice that each person faces, and how each column is moved."""

import numpy as np
import pandas as pd

from .._core.sample import People
from .._estimation.forecast import Forecast
from .._estimation.value_model import ValueModel
from .._io.log import OFFER
from .._io.schema import Schema
from .._io.table import Table
from .._numerics.arrays import at_level, one_hot
from .._policies.published import PublishedPolicy
from .._typing import Array
from ._policy_table import reasons

_RAISE = 0.005  # in an offer; a smaller one would not show in whole percentages


def person_table(
    model: ValueModel, policy: PublishedPolicy, schema: Schema, table: Table, offers: Array
) -> pd.DataFrame:
    """List each person's offers, the reasons for them, and their likeliest and cheapest moves."""
    level, people, parts, why = schema.movable.read(table), schema.people(table), [], []
    for rows, forecast in model.forecasts(people):
        parts.append(_moves(forecast, offers[:, rows], level[rows]))
        why += reasons(policy, schema, people[rows])
    moves = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    labels = schema.levels.labels[schema.groups]
    for name in ("predicted_level", "next_level"):
        moves[name] = pd.api.extensions.take(labels, moves[name], allow_fill=True)
    own = {f"{OFFER}{labels[first]}": offers[first] for first in schema.firsts}
    return pd.DataFrame({"level": labels[level], **own, **moves, "reasons": why}, table.index)


def column_table(model: ValueModel, schema: Schema, people: People, offers: Array) -> pd.DataFrame:
    """Give each movable column's cost of a step, share faked and share of people who move it."""
    flows = np.zeros((len(offers),) * 2)
    for rows, forecast in model.forecasts(people):
        flows += forecast.transitions(offers[:, rows]).sum(axis=2) / len(people)
    cost, grid = forecast.response.move_cost, people.grid
    table = {
        "cost_up": [cost[line[:-1], line[1:]].mean() for line in grid.lines],
        "cost_down": [cost[line[1:], line[:-1]].mean() for line in grid.lines],
        "faking_share": model.outcome.faking,
        "share_moved": [flows[steps != 0].sum() for steps in grid.steps],
    }
    names = [schema.name(column.positions[0]) for column in schema.movable.columns]
    return pd.DataFrame(table, pd.Index(names, name="column"))


def _moves(forecast: Forecast, offers: Array, level: Array) -> dict[str, Array]:
    """Only a move to a higher offer is a response to the policy; any other counts as staying."""
    everyone, better = np.arange(len(level)), offers > at_level(offers, level) + _RAISE
    chances = forecast.transitions(offers)[level, :, everyone].T
    chances = better * chances / chances.sum(axis=0)
    end = (chances + one_hot(level, len(offers)) * (1 - chances.sum(axis=0))).argmax(axis=0)
    worth = forecast.rewards(offers)[level, :, everyone].T
    costs = np.where(better, forecast.response.move_cost[level].T, np.inf)
    nearest, can = costs.argmin(axis=0), better.any(axis=0)
    return {
        "predicted_level": end,
        "move_probability": chances.sum(axis=0),
        "offer_gain": at_level(offers, end) - at_level(offers, level),
        "value_gain": at_level(worth, end) - at_level(worth, level),
        "next_level": np.where(can, nearest, -1),
        "next_offer": np.where(can, at_level(offers, nearest), np.nan),
        "next_cost": np.where(can, at_level(costs, nearest), np.nan),
    }
