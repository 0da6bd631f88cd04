"""Turn the fixed features into standardised numbers, by the same rules in fit and predict."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._typing import Array
from .levels import key, look_up
from .table import Table, is_missing, parse_numbers, plain

_FIT_ROWS = 100_000
_MOST_CATEGORIES = 40
# Labels reach the policy file. Rarer ones teach little, and may name a person.
_FEWEST_ROWS, _LEAST_SHARE = 10, 0.005
_LIKE_A_NUMBER = re.compile(r"[\s$€£¥]*[-+(]?\d[\d.,' ]*\)?[\s%$€£¥]*")


@dataclass(frozen=True)
class Encoder:
    """Rules that map columns to features.

    Numbers are standardised, and missing ones take the mean. Columns with gaps (``gappy``) also
    get an indicator, and skewed ones such as money (``skewed``) a logarithm-like copy; both index
    into ``numeric``. Text gets an indicator for each of its common ``categories``.
    """

    numeric: Array
    gappy: Array
    skewed: Array
    knees: Array
    centre: Array
    spread: Array
    text: list[int]
    categories: list[list[Any]]
    names: list[str] | None = None

    @property
    def n_features(self) -> int:
        """The number of features."""
        return len(self.centre) + len(self.gappy) + sum(map(len, self.categories))

    @property
    def feature_names(self) -> list[str]:
        """Name the features after the columns that they come from."""

        def name(position: int) -> str:
            return self.names[position] if self.names else f"x{position}"

        return [
            *map(name, self.numeric),
            *(f"arcsinh({name(j)})" for j in self.numeric[self.skewed]),
            *(f"missing({name(j)})" for j in self.numeric[self.gappy]),
            *(f"{name(j)}={c}" for j, known in zip(self.text, self.categories) for c in known),
        ]

    def transform(self, table: Table, rows: slice = slice(None)) -> Array:
        """Encode some rows; shape (n_features, n_rows)."""
        n_rows = len(range(table.n_rows)[rows])
        numbers = table.block(self.numeric, rows).reshape(len(self.numeric), n_rows)
        gaps = np.isnan(numbers[self.gappy])
        numbers = _with_squashed(numbers, self.skewed, self.knees)
        numbers -= self.centre
        numbers /= self.spread
        numbers = numbers.astype(np.float32)
        numbers[np.isnan(numbers)] = 0
        parts = [numbers, gaps] if len(gaps) else [numbers]
        for position, known in zip(self.text, self.categories):
            codes = look_up(table.columns[position][rows], known)
            parts.append(np.arange(len(known))[:, None] == codes)
        return np.concatenate(parts, dtype=np.float32) if len(parts) > 1 else numbers


def fit_encoder(table: Table, skip: list[int]) -> Encoder:
    """Learn the rules for every column but those in ``skip``."""
    rows = slice(None, None, -(-table.n_rows // _FIT_ROWS))
    fixed = [j for j in range(table.n_columns) if j not in skip]
    declared = table.declared_categorical()
    text = [j for j in fixed if j in declared or _is_text(table.columns[j][rows], table.label(j))]
    numeric = np.array([j for j in fixed if j not in text], dtype=int)
    numbers = table.block(numeric, rows).reshape(len(numeric), len(range(table.n_rows)[rows]))
    present = [column[~np.isnan(column)] for column in numbers]
    gappy = np.flatnonzero([len(column) < numbers.shape[1] for column in present])
    skewed = np.flatnonzero([_is_skewed(column) for column in present])
    knees = np.array([np.quantile(np.abs(present[j][present[j] != 0]), 0.05) for j in skewed])
    present += [np.arcsinh(present[j] / knee) for j, knee in zip(skewed, knees)]
    centre, spread = (
        np.array([_moments(column) for column in present]).reshape(-1, 2, 1).swapaxes(0, 1)
    )
    categories = [_common(table.columns[j][rows]) for j in text]
    return Encoder(numeric, gappy, skewed, knees, centre, spread, text, categories, table.names)


def _with_squashed(numbers: Array, skewed: Array, knees: Array) -> Array:
    if not len(skewed):
        return numbers
    return np.concatenate([numbers, np.arcsinh(numbers[skewed] / knees[:, None])])


def _moments(column: Array) -> tuple[float, float]:
    """Give a mean and a scale, which for a constant column is its size."""
    if not len(column):
        return 0.0, 1e300  # nothing is known of its units, so it stays silent
    mean, spread = column.mean(), column.std()
    return mean, spread if spread > 1e-12 * abs(mean) else abs(mean) or 1.0


def _is_skewed(column: Array) -> bool:
    if len(column) < 50 or len(pd.unique(column[:5000])) < 10:
        return False
    centred = (column - column.mean()) / column.std()
    squared = centred * centred
    return bool(abs(np.mean(squared * centred)) > 0.8 or np.mean(squared * squared) > 8)


def _is_text(values: Array, label: str) -> bool:
    """Tell categories from numbers, and refuse numbers that were read as text."""
    if values.dtype.kind in "biufmM":
        return False
    distinct = pd.unique(values[~is_missing(values)])
    unread = distinct[np.isnan(parse_numbers(distinct))]
    like_numbers = sum(bool(_LIKE_A_NUMBER.fullmatch(str(value))) for value in distinct[:200])
    if len(unread) and like_numbers > max(20, 0.8 * len(distinct[:200])):
        raise ValueError(
            f"{label} looks numeric but holds {plain(unread[0])!r}. Read it as numbers (see "
            "decimal=, thousands= and na_values= of read_csv), or give it the category dtype."
        )
    return bool(len(unread))


def _common(values: Array) -> list[Any]:
    """List the commonest categories, in an order that does not depend on the rows' order."""
    counts: Counter[Any] = Counter()
    for value, count in pd.Series(values[~is_missing(values)]).value_counts().items():
        counts[key(value)] += count
    ranked = sorted(counts, key=lambda category: (-counts[category], str(category)))
    fewest = max(_FEWEST_ROWS, _LEAST_SHARE * len(values))
    return [c for c in ranked[:_MOST_CATEGORIES] if counts[c] >= fewest]
