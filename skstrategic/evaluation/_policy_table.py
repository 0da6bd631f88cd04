"""The whole policy as a table, and the reasons that it gives each person."""

from typing import Any

import numpy as np
import pandas as pd

from .. import autodiff as ad
from .._core.sample import People
from .._core.variables import Variable
from .._io.phrases import offer_headings, range_phrase, values_phrase
from .._io.schema import Schema
from .._numerics.arrays import clip_features, one_hot
from .._numerics.network import forward
from .._policies.menus import MenuPolicy
from .._policies.network import LogitPolicy, NetworkPolicy
from .._policies.readable import Scorecard, Tree
from .._typing import Array

_MOST_REASONS, _LEAST_WEIGHT = 3, 0.2  # the latter beside that of someone's first reason


def policy_table(published: Any, schema: Schema, people: People) -> pd.DataFrame:
    """Lay out a policy with menus, and the share of ``people`` in each row."""
    policy = getattr(published, "core", None)
    if not isinstance(policy, MenuPolicy):
        raise ValueError("This policy has no table, as its offers differ for everyone.")
    eligible = policy.constraints.eligible(people)
    shares = np.bincount(policy.picks(people), eligible, policy.menus.shape[1]) / len(people)
    menus = pd.DataFrame(policy.menus[schema.firsts].T, columns=offer_headings(schema))
    menus.insert(0, "share", shares)
    if isinstance(policy, Scorecard):
        table = _scorecard_table(policy, schema, people, eligible, menus[1:])
    elif isinstance(policy, Tree):
        table = pd.concat([_conditions(policy, schema), menus[1:].reset_index(drop=True)], axis=1)
    else:
        table = menus[shares > 0].sort_values("share", ascending=False, ignore_index=True)
    return table if policy.constraints.ineligible is None else _barred(table, policy, eligible)


def reasons(published: Any, schema: Schema, people: People) -> list[str]:
    """Give each person the main reasons for their menu."""
    policy = published.core
    if isinstance(policy, Scorecard):
        found = _points_lost(policy, schema, people)
    elif isinstance(policy, Tree):
        rules = [
            "; ".join(f"{name}: {cell}" for name, cell in row.items() if cell != "any")
            for _, row in _conditions(policy, schema).iterrows()
        ]
        found = np.array(["", *rules])[policy.picks(people)].tolist()
    else:
        found = _strongest_inputs(policy, schema, people)
    barred = f"{policy.constraints.ineligible}: true"
    return [each if ok else barred for each, ok in zip(found, policy.constraints.eligible(people))]


def _conditions(tree: Tree, schema: Schema) -> pd.DataFrame:
    cells = {
        schema.name(v.position): [values_phrase(v, tree.probes(v), row) for row in tree.reach(v)]
        for v in tree.variables
    }
    return pd.DataFrame(cells, index=range(len(tree.paths)))


def _bins(card: Scorecard, variable: Variable, people: People) -> tuple[list[str], Array, Array]:
    """Merge the values that earn alike; give their names and points, and each person's bin."""
    probes, values = card.probes(variable), people.records.values(variable)
    points = card.points_at(variable, probes)
    if variable.labels:
        number = pd.factorize(points)[0]
    else:  # neighbouring ranges merge, and missing joins the first that earns as much
        number = np.cumsum(np.diff(points, prepend=points[0]) != 0)
        number[-1] = number[np.argmax(points == points[-1])]
    names = [values_phrase(variable, probes, number == k) for k in range(number.max() + 1)]
    own = np.where(np.isnan(values), -1, np.searchsorted(probes[:-1], values, side="right") - 1)
    return names, points[np.unique(number, return_index=True)[1]], number[own]


def _scorecard_table(
    card: Scorecard, schema: Schema, people: People, eligible: Array, menus: pd.DataFrame
) -> pd.DataFrame:
    """List each column's bins, of which the worst earns 0, and then the bands of the total."""
    parts, cuts = [], card.cuts
    for variable in card.variables:
        names, points, own = _bins(card, variable, people)
        shares, cuts = np.bincount(own, eligible, len(names)) / len(people), cuts - points.min()
        bins = {"values": names, "points": points - points.min(), "share": shares}
        parts.append(pd.DataFrame({"column": schema.name(variable.position), **bins}))
    bands = [*map(range_phrase, [-np.inf, *cuts], [*cuts, np.inf])] if len(cuts) else ["any"]
    totals = menus.assign(column="total points", values=bands, points=np.nan)
    return pd.concat([*parts, totals], ignore_index=True)[["column", "values", "points", *menus]]


def _barred(table: pd.DataFrame, policy: MenuPolicy, eligible: Array) -> pd.DataFrame:
    """Put first a row for the ineligible."""
    name, first = str(policy.constraints.ineligible), table.columns.tolist().index("share")
    table = table.reindex([-1, *table.index]).reset_index(drop=True)
    table.iloc[0, first:] = [1 - eligible.mean()] + [0.0] * (table.shape[1] - first - 1)
    if isinstance(policy, Scorecard):
        table.iloc[0, :2] = [name, "true"]
        return table
    table.iloc[0, :first] = "any"
    table.insert(0, f"ineligible: {name}", ["true"] + ["false"] * (len(table) - 1))
    return table


def _points_lost(card: Scorecard, schema: Schema, people: People) -> list[str]:
    """Name the columns in which each person is furthest from full points."""
    lost, phrases = np.zeros((len(card.variables), len(people))), []
    for row, variable in zip(lost, card.variables):
        names, points, own = _bins(card, variable, people)
        short, column = points.max() - points, schema.name(variable.position)
        row[:] = short[own]
        phrases.append(
            np.array([f"{column}: {a} (-{b} points)" for a, b in zip(names, short)])[own]
        )
    return _joined(np.reshape(phrases, lost.shape), lost)


def _strongest_inputs(policy: Any, schema: Schema, people: People) -> list[str]:
    """Rank the features by gradient times input, for the person's menu against the next best."""
    x, encoder = clip_features(people.features), schema.encoder
    scores, pull_back = ad.vjp(lambda x: forward(policy.layers, x), x)
    if isinstance(policy, LogitPolicy):
        weights = np.abs(x * pull_back(np.ones_like(scores))[0])
    else:
        assert isinstance(policy, NetworkPolicy)
        first, second = (
            one_hot(np.argsort(-scores, axis=0)[k % len(scores)], len(scores)) for k in (0, 1)
        )
        weights = x * pull_back(first - second)[0]
    size, names = len(encoder.numeric), np.array(encoder.feature_names, object)[:, None]
    weights[encoder.skewed] += weights[size : len(encoder.centre)]
    weights[size : len(encoder.centre)] = 0
    weights[names[:, 0] == policy.constraints.ineligible] = 0
    sides = np.where(x > 0, ": high", ": low").astype(object)
    sides[size:] = ""
    return _joined(names + sides, weights)


def _joined(phrases: Array, weights: Array) -> list[str]:
    top = np.argsort(-weights, axis=0, kind="stable")[:_MOST_REASONS]
    chosen, counts = (
        np.take_along_axis(each, top, axis=0).T
        for each in (phrases, weights > _LEAST_WEIGHT * weights.max(axis=0, initial=0))
    )
    return ["; ".join(own[kept]) for own, kept in zip(chosen, counts)]
