"""The names of levels, however they were typed or stored."""

from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from .._typing import Array
from .table import plain, preview

MAX_LEVELS = 100
JOIN = "|"  # between the levels of several columns
_EXACT = 2.0**53  # beyond it, a float would merge codes that differ


def key(value: Any) -> Hashable:
    """Reduce a label to what matters: 1, 1.0, "1" and True are one, as are "Low" and " low."."""
    text = normalize("NFKC", str(value)).strip().removesuffix(".").casefold()
    if JOIN in text:
        return JOIN.join(str(key(part)) for part in text.split(JOIN))
    try:
        number = float({"true": "1", "false": "0"}.get(text, text))
    except ValueError:
        return text
    if not abs(number) < _EXACT:
        return text
    return number if number.is_integer() else float(f"{number:.6g}")


def look_up(values: Array, labels: Sequence[Any]) -> Array:
    """Give the position of each value among the labels, or -1."""
    exact = {str(label): i for i, label in enumerate(labels) if label is not None}
    loose = {key(label): i for i, label in enumerate(labels) if label is not None}
    codes, distinct = pd.factorize(values)
    found = [exact.get(str(value), loose.get(key(value), -1)) for value in distinct]
    return np.array([*found, -1])[codes]


class Levels:
    """The K levels, in order."""

    def __init__(self, labels: Any) -> None:
        self.labels = pd.Series([plain(label) for label in labels]).to_numpy()
        check_level_count(len(self.labels), "levels")
        if len(self.labels) < 2 or len(set(self.labels)) < len(self.labels):
            raise ValueError(
                f"The levels are {preview(self.labels)}. There must be at least two, all "
                "different; list them all, reported or not, with levels=."
            )

    def __len__(self) -> int:
        return len(self.labels)

    def codes(self, values: Array, label: str) -> Array:
        """Number the values 0..K-1, or name the first that is not a level."""
        codes = look_up(values, self.labels.tolist())
        if codes.min() < 0:
            raise unknown_level(values, codes, label, self.labels)
        return codes


def unknown_level(values: Array, codes: Array, label: str, known: Any) -> ValueError:
    """Describe the first value that has no code."""
    row = codes.argmin()
    problem = "a missing level" if pd.isna(values[row]) else "an unknown level"
    return ValueError(
        f"{label} holds {plain(values[row])!r} in row {row}, {problem}; the levels are "
        f"{preview(known)}. Correct the value, or fit again with that level in the log."
    )


def are_consecutive(names: Any) -> bool:
    """Tell whether names run like A, B, C or g1, g2, so that their order is beyond doubt."""
    return all(b == a[:-1] + chr(ord(a[-1]) + 1) for a, b in pairwise(map(str, map(key, names))))


def check_level_count(count: int, label: str) -> None:
    """Refuse more levels than the models are built for."""
    if count > MAX_LEVELS:
        raise ValueError(
            f"{label} has {count} distinct values, above the limit of {MAX_LEVELS} levels. If it "
            "is a continuous score, give the edges of its bands with cutpoints=; otherwise merge "
            "levels."
        )
