"""Ask any policy, ours or not, what it offers at every level."""

import os
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from ._bands import BandColumn, band_column
from ._levels import Levels, check_level_count, key
from ._log import check_offers
from ._movable import LevelColumn, labelled_column
from ._published import PolicyMixin
from ._table import Table, is_missing, preview
from ._typing import Array, Column


def our_policy(policy: Any) -> PolicyMixin | None:
    """Find one of our policies at the end of any searches and pipelines."""
    policy = getattr(policy, "best_estimator_", policy)
    if isinstance(policy, Pipeline):
        return our_policy(policy[-1])
    return policy if isinstance(policy, PolicyMixin) else None


def as_it_sees(policy: Any, X: Any) -> Table:
    """Give X as it reaches the policy that ``our_policy`` finds."""
    policy = getattr(policy, "best_estimator_", policy)
    if isinstance(policy, Pipeline):
        for _, step in policy.steps[:-1]:
            X = X if step in (None, "passthrough") else step.transform(X)
        return as_it_sees(policy[-1], X)
    return policy._table(X)


def try_levels(policy: Any, table: Table, column: LevelColumn | BandColumn, n_levels: int) -> Array:
    """Put everyone at each level in turn and ask the policy; shape (K, n)."""
    return np.array([_ask(policy, column.write(table, k), table.n_rows) for k in range(n_levels)])


def movable_column(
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


def _ask(policy: Any, X: Any, n_rows: int) -> Array:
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
    if position in table.declared_categorical():
        return table.data.iloc[:, position].cat.categories.tolist()
    values = table.columns[position]
    found = {key(value): value for value in pd.unique(values[~is_missing(values)])}
    check_level_count(len(found), table.label(position))
    keys: list[Any] = list(found)
    if all(isinstance(k, float) for k in keys):
        if n_levels and set(keys) <= set(range(n_levels)):
            return list(range(n_levels))
        return [
            int(k) if k.is_integer() and values.dtype.kind == "f" else found[k]
            for k in sorted(keys)
        ]
    shared = len(os.path.commonprefix([str(k) for k in keys]))
    if all(len(str(k)) == shared + 1 for k in keys):  # such as A, B, C or band_1, band_2
        return [found[k] for k in sorted(keys, key=str)]
    raise ValueError(
        f"{table.label(position)} holds {preview(found.values())}, whose order is unknown. List "
        "them from lowest to highest with levels=."
    )
