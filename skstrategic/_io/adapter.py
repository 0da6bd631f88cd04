"""Ask any policy, ours or not, what it offers at every level."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .._core.params import by_column, check_params
from .._typing import Array
from .levels import Levels, key, look_up
from .log import OFFER, check_offers, infer_levels
from .movable import Movable, separated, stated_columns
from .serving import PolicyMixin
from .table import Table, preview


class Answer(NamedTuple):
    """A policy's offers to some people, of shape (K, n), and where those people are.

    ``table`` is X as the policy sees it, with these ``movable`` columns. An
    ineligible person's level may be unknown, which is -1.
    """

    movable: Movable
    level: Array
    offers: Array
    eligible: Array
    table: Table


def ask_policy(
    policy: Any, X: Any, manipulable: Any, levels: Any, cutpoints: Any, shown: Any = None
) -> Answer:
    """Read people's levels, and take the offers they were ``shown`` or else the policy's."""
    check_params(manipulable=manipulable, levels=levels, cutpoints=cutpoints)
    if (ours := our_policy(policy)) is not None:
        table, movable = as_it_sees(policy, X), ours._schema.movable
        eligible = ours._eligible(table)
    else:
        table, stated = Table(X), by_column(manipulable, levels, cutpoints)
        movable = stated_columns(table, stated, _hints(shown, len(stated)))
        eligible = np.ones(table.n_rows, bool)
    level = np.append(movable.free.groups, -1)[movable.read(table, ~eligible)]
    if shown is not None:
        offers = read_offers(shown, table, movable.levels)
    elif ours is not None:
        offers = ours._offers(table)[movable.free.firsts]
    else:
        offers = try_levels(policy, table, movable)
    return Answer(movable, level, offers, eligible, table)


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


def try_levels(policy: Any, table: Table, movable: Movable) -> Array:
    """Put everyone at each level in turn and ask the policy; shape (K, n)."""
    tables = (movable.write(table, k) for k in range(len(movable.grid)))
    return np.array([ask_model(policy, X, table.n_rows) for X in tables])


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


def _hints(shown: Any, n_columns: int) -> list[Any]:
    """Give what offers tell of each column's levels: their names, their number, or nothing."""
    given = Table(shown, "offers") if np.ndim(shown) == 2 else None
    if given and _names_levels(given):
        return separated(np.array(infer_levels(_suffixes(given), np.array([])), object), n_columns)
    return [given.n_columns if given and n_columns == 1 else None] * n_columns


def _names_levels(table: Table) -> bool:
    return all(name.strip().lower().startswith(OFFER) for name in table.names or [""])


def _suffixes(table: Table) -> Array:
    skip = len(OFFER) if _names_levels(table) else 0
    return np.array([name.strip()[skip:] for name in table.names or []], dtype=object)
