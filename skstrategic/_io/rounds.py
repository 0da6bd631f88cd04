"""Put the names of rounds in the order of time."""

import re
from typing import Any

import numpy as np
import pandas as pd

from .._typing import Array
from .levels import key, look_up
from .table import parse_numbers, preview

_COUNTER = re.compile(r"\d+|\b[a-z]\b(?!\d)")  # as in "r10" and "wave b"
_YEAR = re.compile(r"(?:19|20)\d\d")
_MONTH = re.compile(r"\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)")


def round_numbers(rounds: Array, declared: list[Any] | None) -> Array:
    """Number the rounds 0, 1, ..., or refuse names whose order is in doubt."""
    codes, distinct = pd.factorize(rounds)
    order = parse_numbers(distinct) if declared is None else look_up(distinct, declared)
    if not np.isnan(order).any():
        return np.unique(order, return_inverse=True)[1][codes]
    names = [str(key(value)) for value in distinct]
    ranks = np.unique([_sortable(name) for name in names], return_inverse=True)[1][codes]
    rows_agree = (np.diff(ranks) >= 0).all() and not any(map(_MONTH.search, names))
    if not (rows_agree or _count_up(names)):
        raise ValueError(
            f"y column 'round' holds {preview(distinct)}, whose order is ambiguous. Number the "
            "rounds, write them as 2027-01-31, or give the column an ordered dtype."
        )
    return ranks


def _sortable(name: str) -> str:
    """Put any year first, and pad numbers so that "r2" comes before "r10"."""
    years = "".join(filter(_YEAR.fullmatch, _COUNTER.findall(name)))
    return years + re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def _count_up(names: list[str]) -> bool:
    """Tell whether names differ only in a year and one counter, or in counters after a year."""
    if len({_COUNTER.sub("#", name) for name in names}) > 1:
        return False
    fields = list(zip(*map(_COUNTER.findall, names)))
    is_year = [all(map(_YEAR.fullmatch, field)) for field in fields]
    return any(is_year[:1]) or sum(len({*f}) > 1 for f, y in zip(fields, is_year) if not y) <= 1
