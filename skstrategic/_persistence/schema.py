"""The half of a policy file that says how to read X."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._io.bands import BandColumn
from .._io.encoder import Encoder
from .._io.levels import MAX_LEVELS, Levels
from .._io.manipulable import LevelColumn
from .._io.movable import Movable
from .._io.schema import Schema
from .._io.table import Table
from .._numerics.affine import check_scalers
from .._typing import Array, Column
from .fields import Field, array_field, label_field

_SMALLEST = float(np.finfo(float).tiny)  # the least divisor


@dataclass(frozen=True)
class Scaling:
    """What earlier files kept of a preprocessor made of scalers."""

    scale: Array
    shift: Array

    def transform(self, X: Any) -> Array:
        """Scale and shift every column."""
        table = Table(X)
        return table.block(np.arange(table.n_columns), slice(None)).T * self.scale + self.shift


def write_schema(schema: Schema, ineligible: Column | None) -> dict[str, Any]:
    """Write what ``read_schema`` reads."""
    _check_exportable(schema.preprocessor)
    first, *others = map(_write_movable, schema.movable.columns)
    return {
        "part": "Schema",
        "names": schema.names,
        "n_columns": schema.n_columns,
        **({"movable": [first, *others]} if others else first),
        "preprocessor": None,
        "encoder": _write_encoder(schema.encoder),
        "ineligible": label_field(ineligible),
    }


def read_schema(field: Field) -> Schema:
    """Read a schema whose parts agree with each other."""
    field.part("Schema")
    n_columns = field["n_columns"].integer(1)
    names = field["names"].optional(lambda f: [name.text() for name in f.items(n_columns)])
    several = field.get("movable").optional(Field.items)
    return Schema(
        names,
        n_columns,
        Movable([_read_column(each, n_columns) for each in several or [field]]),
        field["preprocessor"].optional(_read_scaling, n_columns),
        _read_encoder(field["encoder"], n_columns),
    )


def read_ineligible(field: Field, schema: Schema) -> Column:
    """Read the name or position of a column."""
    if not isinstance(field.value, str):
        return field.integer(-schema.n_columns, schema.n_columns - 1)
    field.require(field.value in (schema.names or []), "one of the columns")
    return field.value


def _write_labels(labels: list[Any]) -> list[Any]:
    return [label_field(label) for label in labels]


def _read_levels(field: Field) -> Levels:
    field.part("Levels")
    return Levels([label.label() for label in field["labels"].items()])


def _read_groups(field: Field, n_levels: int) -> Array:
    groups = field.indices(n_levels)
    holds = len(set(groups)) == n_levels and (np.diff(groups) >= 0).all()
    field["values"].require(holds and len(groups) <= MAX_LEVELS, "each level's number, in order")
    return groups


def _write_movable(column: LevelColumn | BandColumn) -> dict[str, Any]:
    return {
        "levels": {"part": "Levels", "labels": _write_labels(column.levels.labels.tolist())},
        "groups": array_field(column.groups),
        "column": _write_column(column),
    }


def _write_column(column: LevelColumn | BandColumn) -> dict[str, Any]:
    positions = [int(position) for position in column.positions]
    if isinstance(column, BandColumn):
        # An edge within a merged band is someone's score, and no offer depends on where it lies.
        published, steps = column.cutpoints, np.arange(len(column.groups) + 1)
        ends = np.r_[published[0] - len(steps), published, published[-1] + len(steps)]
        firsts = np.flatnonzero(np.diff(column.groups, prepend=-1, append=-1))
        edges = np.interp(steps, firsts, ends)[1:-1].tolist()
        return {"part": "BandColumn", "positions": positions, "edges": edges, "span": column.span}
    spellings = [_write_labels(row) for row in column.spellings]
    return {"part": "LevelColumn", "positions": positions, "spellings": spellings}


def _read_column(movable: Field, n_columns: int) -> LevelColumn | BandColumn:
    levels, field = _read_levels(movable["levels"]), movable["column"]
    groups = _read_groups(movable["groups"], len(levels))
    banded = field.part("LevelColumn", "BandColumn") == "BandColumn"
    positions = [j.integer(0, n_columns - 1) for j in field["positions"].items(banded or None)]
    field["positions"].require(positions, "at least one position")
    if banded:
        edges = [edge.number() for edge in field["edges"].items(len(groups) - 1)]
        field["edges"].require(edges == sorted(set(edges)), "increasing")
        span = field.get("span").optional(lambda f: [end.number() for end in f.items(2)])
        low, high = span or (-np.inf, np.inf)
        field.require(low <= high, "a column whose span does not end before it starts")
        return BandColumn(positions, edges, groups, (low, high))
    movable["groups"].require(len(groups) == len(levels), "one for each level")
    spellings = [
        _read_spelling(row, len(positions)) for row in field["spellings"].items(len(levels))
    ]
    known = [tuple(row) for row in spellings if row[0] is not None]
    field["spellings"].require(0 < len(known) == len(set(known)), "different for each level")
    return LevelColumn(positions, spellings, levels)


def _read_spelling(field: Field, width: int) -> list[Any]:
    if field.value == [None] * width:  # a level that was never seen
        return [None] * width
    for cell in field.items(width) if width > 1 else []:  # indicators, which are added up
        cell.require(not isinstance(cell.value, str), "a number")
    return [cell.label() for cell in field.items(width)]


def _check_exportable(preprocessor: Any) -> None:
    try:
        check_scalers(preprocessor)
    except ValueError as error:
        raise ValueError(
            f"The preprocessor cannot be exported. {error} Without a preprocessor, the "
            "learner scales, imputes and encodes by rules that can be."
        ) from None


def _read_scaling(field: Field, n_columns: int) -> Scaling:
    field.part("Scaling")
    scale = field["scale"].array((None,))
    field["scale"].require(len(scale) in (1, n_columns), "one number, or one for each column")
    return Scaling(scale, field["shift"].array(scale.shape))


def _write_encoder(encoder: Encoder) -> dict[str, Any]:
    return {
        "part": "Encoder",
        "numeric": array_field(encoder.numeric),
        "gappy": array_field(encoder.gappy),
        "skewed": array_field(encoder.skewed),
        "knees": array_field(encoder.knees),
        "centre": array_field(encoder.centre),
        "spread": array_field(encoder.spread),
        "text": encoder.text,
        "closed": encoder.closed,
        "categories": [_write_labels(known) for known in encoder.categories],
    }


def _read_encoder(field: Field, n_columns: int) -> Encoder:
    field.part("Encoder")
    numeric = field["numeric"].indices(n_columns)
    skewed = field["skewed"].indices(len(numeric))
    text = [j.integer(0, n_columns - 1) for j in field["text"].items()]
    closed = [j.integer(0) for j in field.get("closed").optional(Field.items) or []]
    field.require({*closed} <= {*text}, "an encoder whose closed columns are text")
    shape = len(numeric) + len(skewed), 1
    return Encoder(
        numeric,
        field["gappy"].indices(len(numeric)),
        skewed,
        field["knees"].array(skewed.shape, low=_SMALLEST),
        field["centre"].array(shape),
        field["spread"].array(shape, low=_SMALLEST),
        text,
        [[c.label() for c in known.items()] for known in field["categories"].items(len(text))],
        closed,
    )
