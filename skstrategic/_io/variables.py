"""The columns on which a readable policy may rest."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from .._core.variables import Variable
from .schema import Schema
from .table import Table, is_missing, preview


def variables_of(schema: Schema, monotonic_cst: Any) -> list[Variable]:
    """List the columns that the encoder found a use for, each with its stated direction."""
    encoder, directions = schema.encoder, _directions(schema, monotonic_cst)
    labels = {j: tuple(known) for j, known in zip(encoder.text, encoder.categories) if known}
    numbers = {j for j in encoder.numeric.tolist() if directions[j] or j not in labels}
    for j in np.flatnonzero(directions):
        if j in schema.movable.positions or (j in encoder.text and j not in numbers):
            raise ValueError(
                f"monotonic_cst names {schema.name(j)!r}, but applies to fixed columns of numbers. "
                "For a movable column, pass monotone=True."
            )
    numeric = [Variable(j, (), directions[j]) for j in sorted(numbers)]
    return numeric + [Variable(j, known) for j, known in labels.items() if j not in numbers]


def check_no_times(table: Table, schema: Schema) -> None:
    """Refuse dates and durations, which a printed rule would show as seconds."""
    for j in schema.encoder.numeric:
        values = table.columns[j][~is_missing(table.columns[j])][:1]
        if values.dtype.kind in "mM" or pd.isna(pd.to_numeric(values, errors="coerce")).any():
            raise ValueError(
                f"{table.label(j)} holds times, which a scorecard or a tree cannot print. Turn it "
                "into a number, such as the days until the decision."
            )


def _directions(schema: Schema, stated: Any) -> list[int]:
    if isinstance(stated, Mapping):
        if unknown := [name for name in stated if str(name) not in (schema.names or [])]:
            raise ValueError(f"monotonic_cst names {preview(unknown)}, which X has no column for.")
        stated = [{str(k): v for k, v in stated.items()}.get(n, 0) for n in schema.names or []]
    directions = [0] * schema.n_columns if stated is None or not len(stated) else list(stated)
    if len(directions) != schema.n_columns or not all(each in (-1, 0, 1) for each in directions):
        raise ValueError(
            f"monotonic_cst must give -1, 0 or 1 for each of X's {schema.n_columns} columns, or "
            "for some of them by name."
        )
    return [int(each) for each in directions]
