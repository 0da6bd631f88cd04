"""The segments of a scorecard or a tree, in a policy file."""

from typing import Any

import numpy as np

from .._core.constraints import Constraints
from .._core.variables import Split, Variable
from .._io.schema import Schema
from .._policies.readable import Path, ReadablePolicy, Scorecard, Tree
from .._typing import Array
from .fields import Field, label_field

_MOST_POINTS = 2**31  # any number of them then add up exactly


def write_readable(policy: ReadablePolicy) -> dict[str, Any]:
    """Write what ``read_readable`` reads."""
    splits = [
        {
            "position": split.variable.position,
            "labels": [label_field(label) for label in split.variable.labels],
            "edge": split.edge,
            "among": split.among,
            "missing": split.missing,
        }
        for split in policy.splits
    ]
    if isinstance(policy, Tree):
        return {"part": "Tree", "splits": splits, "paths": policy.paths}
    assert isinstance(policy, Scorecard)
    points, cuts = policy.points.tolist(), policy.cuts.tolist()
    return {"part": "Scorecard", "splits": splits, "points": points, "cuts": cuts}


def read_readable(
    field: Field, constraints: Constraints, menus: Array, schema: Schema
) -> ReadablePolicy:
    """Read segments that each have one of the menus after the first."""
    kind, n_segments = field.part("Scorecard", "Tree"), menus.shape[1] - 1
    field.require(n_segments > 0, "absent, as it has no menus")
    splits = [_read_split(split, schema) for split in field["splits"].items()]
    if kind == "Tree":
        paths = [_read_path(path, len(splits)) for path in field["paths"].items(n_segments)]
        return Tree(constraints, menus, splits, paths)
    points, cuts = (
        np.array([each.integer(-_MOST_POINTS) for each in field[name].items(length)], np.int64)
        for name, length in (("points", len(splits)), ("cuts", n_segments - 1))
    )
    field["cuts"].require((np.diff(cuts) > 0).all(), "increasing")
    return Scorecard(constraints, menus, splits, points, cuts)


def _read_split(field: Field, schema: Schema) -> Split:
    labels = tuple(label.label() for label in field["labels"].items())
    variable = Variable(field["position"].integer(0, schema.n_columns - 1), labels)
    among = tuple(code.integer(0, len(labels) - 1) for code in field["among"].items())
    edge = field["edge"].optional(Field.number)
    field.require(edge is None or not labels, "a split with labels or an edge, but not both")
    return Split(variable, edge, among, field["missing"].flag())


def _read_path(field: Field, n_splits: int) -> Path:
    steps = (step.items(2) for step in field.items())
    return tuple((split.integer(0, n_splits - 1), side.flag()) for split, side in steps)
