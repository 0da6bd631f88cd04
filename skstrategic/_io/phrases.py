"""Say in the user's own words what a readable policy asks."""

from itertools import product

import numpy as np

from .._core.variables import Variable
from .._typing import Array
from .bands import BandColumn
from .levels import JOIN
from .log import OFFER
from .schema import Schema


def values_phrase(variable: Variable, probes: Array, taken: Array) -> str:
    """Describe the ``probes`` that are ``taken``; for numbers, those must lie side by side."""
    known, parts = np.flatnonzero(taken[:-1]), []
    if taken.all():
        return "any"
    if variable.labels:
        parts = [repr(variable.labels[code]) for code in known]
    elif len(known):
        parts = [range_phrase(probes[known[0]], np.r_[probes[:-1], np.inf][known[-1] + 1])]
    return " or ".join([*parts, *["other" if variable.labels else "missing"] * int(taken[-1])])


def range_phrase(low: float, high: float) -> str:
    """Describe the numbers from ``low`` up to but not including ``high``."""
    start, end = (np.format_float_positional(float(each), trim="-") for each in (low, high))
    if low == -np.inf:
        return "present" if high == np.inf else f"under {end}"
    return f"{start} and over" if high == np.inf else f"{start} to under {end}"


def offer_headings(schema: Schema) -> list[str]:
    """Name the offer at each of the policy's levels; a band goes by its scores."""
    names = (
        map(range_phrase, [-np.inf, *column.cutpoints], [*column.cutpoints, np.inf])
        if isinstance(column, BandColumn)
        else map(str, column.levels.labels.tolist())
        for column in schema.movable.columns
    )
    return [OFFER + JOIN.join(each) for each in product(*names)]
