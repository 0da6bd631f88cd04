"""Write a scorecard or a tree as one expression of standard SQL."""

from collections.abc import Iterable
from itertools import product
from typing import Any

import numpy as np

from .._core.variables import Split
from .._io.adapter import unwrapped
from .._io.bands import BandColumn
from .._io.manipulable import LevelColumn
from .._io.schema import Schema
from .._io.serving import PolicyMixin
from .._io.table import plain
from .._policies.readable import ReadablePolicy, Scorecard, Tree

_TRUE = "('1', '1.0', 'true')"


def export_sql(policy: Any) -> str:
    """Write a scorecard or a tree as an SQL expression for each row's probability of treatment.

    It is the policy without its lottery, and is NULL for a row that has no level.

    Parameters
    ----------
    policy : object
        A learner fitted on named columns with ``policy_class="scorecard"`` or ``"tree"``, a search
        over one, or such a policy loaded from its file.

    Returns
    -------
    str
        A ``CASE`` expression over the columns of X.

    Examples
    --------
    >>> import sqlite3
    >>> from skstrategic import StrategicPolicyLearner, export_sql
    >>> from skstrategic.simulation import make_coupon
    >>> X, y = make_coupon().deploy("pilot", 1000, random_state=0)
    >>> learner = StrategicPolicyLearner(policy_class="tree", random_state=0).fit(X, y)
    >>> database = sqlite3.connect(":memory:")
    >>> _ = X.to_sql("people", database)
    >>> chances = database.execute(f"SELECT {export_sql(learner)} FROM people").fetchall()
    >>> [chance for (chance,) in chances] == learner.predict_proba(X)[:, 1].tolist()
    True
    >>> database.close()
    """
    policy = unwrapped(policy)
    if isinstance(policy, PolicyMixin):
        policy._check_fitted()
        policy._check_current()
    core = getattr(getattr(policy, "_policy", None), "core", None)
    if not isinstance(core, ReadablePolicy) or not policy._schema.names:
        raise ValueError(
            "Only a scorecard or a tree, fitted on a frame with named columns and outside any "
            "pipeline, can be written as SQL. Fit with policy_class='scorecard' or 'tree'."
        )
    schema = policy._schema
    menus = [_case(zip(_levels(schema), map(_number, menu))) for menu in core.menus.T[1:]]
    branches = list(zip(_segments(core, schema), menus))
    if (barred := core.constraints.ineligible) is not None:
        name = _column(schema, barred if isinstance(barred, int) else schema.names.index(barred))
        branches.insert(0, (f"lower(trim(CAST({name} AS VARCHAR(9)))) IN {_TRUE}", "0"))
    return _case(branches, "\n")


def _segments(policy: ReadablePolicy, schema: Schema) -> list[str]:
    """Give the condition of each segment, of which the first that holds counts."""
    splits = [_split(split, schema) for split in policy.splits]
    if isinstance(policy, Tree):
        steps = ([splits[i] if side else f"NOT {splits[i]}" for i, side in p] for p in policy.paths)
        return [" AND ".join(path) or "1 = 1" for path in steps]
    assert isinstance(policy, Scorecard)
    terms = (f"CASE WHEN {split} THEN {p} ELSE 0 END" for split, p in zip(splits, policy.points))
    total = " + ".join(terms) or "0"
    return [*(f"{total} < {cut}" for cut in policy.cuts), "1 = 1"]


def _split(split: Split, schema: Schema) -> str:
    """Write a condition that is never NULL."""
    name, labels = _column(schema, split.variable.position), split.variable.labels
    if labels:  # unknown labels go the way of missing ones
        named = [label for i, label in enumerate(labels) if (i in split.among) != split.missing]
        return f"({'NOT ' * split.missing}({name} IS NOT NULL AND {_is_among(name, named)}))"
    below = "1 = 0" if split.edge is None else f"{name} < {_number(split.edge)}"
    return f"({name} IS NULL OR {below})" if split.missing else f"({name} IS NOT NULL AND {below})"


def _levels(schema: Schema) -> list[str]:
    """Give the condition of each logged level, of which the first that holds counts."""
    each = (_column_levels(schema, column) for column in schema.movable.columns)
    return list(map(" AND ".join, product(*each)))


def _column_levels(schema: Schema, column: LevelColumn | BandColumn) -> list[str]:
    names = [_column(schema, j) for j in column.positions]
    if isinstance(column, BandColumn):
        low, high = (_number(end) for end in column.span)
        known = f"{names[0]} BETWEEN {low} AND {high}"
        return [*(f"{known} AND {names[0]} < {_number(edge)}" for edge in column.edges), known]
    return [
        " AND ".join(_is_among(name, [] if v is None else [v]) for name, v in zip(names, row))
        for row in column.spellings
    ]


def _is_among(name: str, labels: list[Any]) -> str:
    """Match numbers by value, and anything else as text, whatever its case and padding."""
    numbers = [_number(each) for each in labels if isinstance(plain(each), int | float)]
    words = [_text(each) for each in labels if not isinstance(plain(each), int | float)]
    sides = (name, numbers), (f"lower(trim({name}))", words)
    tests = [f"{left} IN ({', '.join(right)})" for left, right in sides if right]
    return f"({' OR '.join(tests) or '1 = 0'})"


def _case(branches: Iterable[tuple[str, str]], gap: str = " ") -> str:
    return gap.join(["CASE", *(f"WHEN {test} THEN {result}" for test, result in branches), "END"])


def _column(schema: Schema, position: int) -> str:
    return '"' + schema.name(position).replace('"', '""') + '"'


def _text(label: Any) -> str:
    return "lower('" + str(label).strip().replace("'", "''") + "')"


def _number(value: Any) -> str:
    return str(value) if isinstance(plain(value), int) else repr(float(np.nan_to_num(value)))
