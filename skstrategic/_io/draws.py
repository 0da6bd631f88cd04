"""Random draws that belong to a person, so that serving one at a time equals serving a batch."""

from datetime import date
from hashlib import sha256
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from .._numerics.arrays import uniform
from .._numerics.fitting import as_generator, new_seed
from .._typing import Array
from .table import Table, is_missing


def fixed_seed(random_state: Any) -> int:
    """Keep an integer as it is, and draw one from anything else."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return new_seed(as_generator(random_state, "draws"))


def draws(purpose: str, seed: int, names: list[str]) -> Array:
    """Give each name a number from 0 up to 1."""
    digests = b"".join(sha256(f"{purpose}|{seed}|{name}".encode()).digest()[:8] for name in names)
    return uniform(np.frombuffer(digests, ">u8"))


def row_names(table: Table, moving: list[int], round: Array | None, id: Array | None) -> list[str]:
    """Name each row by its round and id, or without an id by its content and rank among its like.

    The ``moving`` columns are left out, so that someone keeps their name when they respond.
    """
    rounds = [""] * table.n_rows if round is None else spelt(round, "round")
    if id is not None:
        return [f"{r}|{i}" for r, i in zip(rounds, spelt(id, "id"))]
    fixed = {j: _comparable(c) for j, c in enumerate(table.columns) if j not in moving}
    content = pd.util.hash_pandas_object(pd.DataFrame(fixed | {-1: rounds}), index=False)
    return [f"{c}#{rank}" for c, rank in zip(content, content.groupby(content).cumcount())]


def spelt(values: Array, name: str) -> list[str]:
    """Spell names alike after a trip through a file: 7, 7.0 and " 7" are one, and so are dates."""
    if (missing := is_missing(values)).any():
        raise ValueError(f"{name} is missing in row {missing.argmax()}. Fill it in.")
    codes, distinct = pd.factorize(values)
    return np.array([_spelling(value) for value in distinct], object)[codes].tolist()


def hashed(names: Any) -> Array:
    """Reduce names that ``spelt`` has given to 64 bits each."""
    return pd.util.hash_array(np.asarray(names, object), categorize=False)


def _spelling(value: Any) -> str:
    if isinstance(value, date | np.datetime64):
        return str(pd.Timestamp(value)).removesuffix(" 00:00:00")
    text = str(value).strip()
    return (
        str(int(whole))
        if (whole := text.removesuffix(".0")).removeprefix("-").isdecimal()
        else text
    )


def _comparable(column: Array) -> Array:
    return column.astype(float) if column.dtype.kind in "biuf" else column.astype(str)
