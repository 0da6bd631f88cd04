"""Ask any policy, ours or not, what it offers at every level."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .._core.params import check_params
from .._typing import Array, Column
from .bands import BandColumn, band_column
from .levels import Levels, are_consecutive, check_level_count, key, look_up
from .log import OFFER, check_offers, infer_levels
from .manipulable import LevelColumn, labelled_column
from .serving import PolicyMixin
from .table import Table, is_missing, preview


class Answer(NamedTuple):
    """A policy's offers to some people, of shape (K, n), and where those people are.

    ``table`` is X as the policy sees it, in which the level is at ``positions``. An
    ineligible person's level may be unknown, which is -1.
    """

    levels: Levels
    level: Array
    offers: Array
    eligible: Array
    table: Table
    positions: list[int]


def ask_policy(
    policy: Any, X: Any, manipulable: Column | None, levels: Any, cutpoints: Any, shown: Any = None
) -> Answer:
    """Read people's levels, and take the offers they were ``shown`` or else the policy's."""
    check_params(manipulable=manipulable, levels=levels, cutpoints=cutpoints)
    if (ours := our_policy(policy)) is not None:
        table, schema = as_it_sees(policy, X), ours._schema
        eligible, named = ours._eligible(table), schema.levels
        level = np.append(schema.groups, -1)[schema.column.read(table, ~eligible)]
        offers = (
            ours._offers(table)[schema.firsts]
            if shown is None
            else read_offers(shown, table, named)
        )
        return Answer(named, level, offers, eligible, table, schema.column.positions)
    table, given = Table(X), Table(shown, "offers") if np.ndim(shown) == 2 else None
    if levels is None and given and _names_levels(given):
        levels = infer_levels(_suffixes(given), np.array([]))
    column, named = _manipulable_column(
        table, manipulable, levels, cutpoints, given.n_columns if given else None
    )
    level = column.read(table)
    offers = (
        try_levels(policy, table, column, len(named))
        if shown is None
        else read_offers(shown, table, named)
    )
    return Answer(named, level, offers, np.ones(table.n_rows, bool), table, column.positions)


def read_offers(offers: Any, people: Table, levels: Levels) -> Array:
    """Check offers that a user passed, matching named columns to levels; shape (K, n)."""
    if np.shape(offers) != (people.n_rows, len(levels)):
        raise ValueError(
            f"offers has shape {np.shape(offers)}, but needs a row for each of {people.n_rows} "
            f"people and a column for each of the levels {preview(levels.labels)}. If some level "
            "is missing there, list them all with levels=."
        )
    people.check_aligned(offers, "offers")
    table, order = Table(offers, "offers"), list(range(len(levels)))
    if table.names and table.names != list(map(str, order)):
        found = look_up(_suffixes(table), levels.labels.tolist())
        if sorted(found) == order:
            order = np.argsort(found).tolist()
        elif _names_levels(table) or found.max() >= 0:
            raise ValueError(
                f"offers has the columns {preview(table.names)}, which are not the levels "
                f"{preview(levels.labels)}. Rename them, or pass an array in the levels' order."
            )
    return np.array([check_offers(table.numbers(j), table.label(j)) for j in order])


def unwrapped(policy: Any) -> Any:
    """Look inside searches and frozen estimators."""
    if isinstance(policy, FrozenEstimator):
        return unwrapped(policy.estimator)
    return unwrapped(policy.best_estimator_) if hasattr(policy, "best_estimator_") else policy


def our_policy(policy: Any) -> PolicyMixin | None:
    """Find one of our policies at the end of any searches and pipelines."""
    policy = unwrapped(policy)
    if isinstance(policy, Pipeline):
        return our_policy(policy[-1])
    return policy if isinstance(policy, PolicyMixin) else None


def as_it_sees(policy: Any, X: Any) -> Table:
    """Give X as it reaches the policy that ``our_policy`` finds."""
    policy = unwrapped(policy)
    if isinstance(policy, Pipeline):
        for _, step in policy.steps[:-1]:
            X = X if step in (None, "passthrough") else step.transform(X)
        return as_it_sees(policy[-1], X)
    return policy._table(X)


def try_levels(policy: Any, table: Table, column: LevelColumn | BandColumn, n_levels: int) -> Array:
    """Put everyone at each level in turn and ask the policy; shape (K, n)."""
    return np.array(
        [ask_model(policy, column.write(table, k), table.n_rows) for k in range(n_levels)]
    )


def _manipulable_column(
    table: Table,
    manipulable: Column | None,
    levels: Any,
    cutpoints: Any,
    n_levels: int | None = None,
) -> tuple[LevelColumn | BandColumn, Levels]:
    """Describe the movable column from the user's words, without a log to go by."""
    if cutpoints is not None:
        column = band_column(table, manipulable, cutpoints)
        return column, Levels(range(len(column.edges) + 1))
    if manipulable is None:
        raise ValueError(
            "Only a fitted learner knows which column people can move. Name it with "
            "manipulable=, and give its levels= or cutpoints=."
        )
    if levels is None:
        levels = _levels_in(table, table.position(manipulable, "manipulable"), n_levels)
    return labelled_column(table, manipulable, levels)


def ask_model(policy: Any, X: Any, n_rows: int) -> Array:
    """Give the probability of treating each row, from a model or a function."""
    if hasattr(policy, "predict_proba"):
        answer = np.asarray(policy.predict_proba(X), dtype=float)
        classes = list(getattr(policy, "classes_", [0, 1]))
        if answer.shape != (n_rows, 2) or [key(label) for label in classes] != [0, 1]:
            raise ValueError(
                f"The policy's predict_proba has shape {answer.shape} and classes "
                f"{preview(classes)}, so it is unclear which column means treat. Pass a function "
                "instead, such as lambda X: model.predict_proba(X)[:, 0]."
            )
        answer = answer[:, 1]
    elif callable(ask := getattr(policy, "predict", policy)):
        answer = np.broadcast_to(np.asarray(ask(X), dtype=float), n_rows)
    else:
        raise ValueError(
            f"policy={policy!r} cannot make offers. Pass something with predict_proba, or a "
            "function from X to the probability of treating."
        )
    return check_offers(answer, "The policy's answer")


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


def _names_levels(table: Table) -> bool:
    return all(name.strip().lower().startswith(OFFER) for name in table.names or [""])


def _suffixes(table: Table) -> Array:
    skip = len(OFFER) if _names_levels(table) else 0
    return np.array([name.strip()[skip:] for name in table.names or []], dtype=object)
