"""Turn the fixed features into standardised numbers, by the same rules in fit and predict."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from .._numerics.arrays import FEATURE_CLIP
from .._typing import Array
from .levels import key, look_up
from .table import Table, is_missing, preview

_FEW_ANSWERS = 3  # categories; in so short a list, one that is absent has been respelt
_MANY_STRANGERS = 20  # rows with unknown labels, beside which some known ones should turn up


@dataclass(frozen=True)
class Encoder:
    """Rules that map columns to features.

    Numbers are standardised, and missing ones take the mean. Columns with gaps (``gappy``) also
    get an indicator, and skewed ones such as money (``skewed``) a logarithm-like copy; both index
    into ``numeric``. Columns of ``text`` get an indicator for each of their ``categories``, and
    are ``closed`` if they held no other label.
    """

    numeric: Array
    gappy: Array
    skewed: Array
    knees: Array
    centre: Array
    spread: Array
    text: list[int]
    categories: list[list[Any]]
    closed: list[int] = field(default_factory=list)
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
        numbers = table.block(self.numeric, rows)
        gaps = np.isnan(numbers[self.gappy])
        numbers = with_squashed(numbers, self.skewed, self.knees)
        numbers -= self.centre
        numbers /= self.spread
        numbers = numbers.astype(np.float32)
        numbers[np.isnan(numbers)] = 0
        parts = [numbers, gaps] if len(gaps) else [numbers]
        for position, known in zip(self.text, self.categories):
            codes = look_up(table.columns[position][rows], known)
            parts.append(np.arange(len(known))[:, None] == codes)
        return np.concatenate(parts, dtype=np.float32) if len(parts) > 1 else numbers

    def lost(self, table: Table, skip: list[int]) -> float:
        """Count the cells in a mean row that the features cannot express."""
        numbers, size = table.block(self.numeric, slice(None)), len(self.numeric)
        far = np.abs(numbers - self.centre[:size]) > FEATURE_CLIP * self.spread[:size]
        far[self.skewed] = False
        lost = far.sum() + np.isnan(np.delete(numbers, self.gappy, axis=0)).sum()
        known = dict(zip(self.text, self.categories))
        for j in {*range(table.n_columns)} - {*skip, *self.numeric.tolist()} | {*self.text}:
            lost += len(_strangers(table.columns[j], known.get(j, [])))
        return float(lost / table.n_rows)

    def check_spelling(self, table: Table) -> None:
        """Refuse unknown labels that stand in for known ones. Others are new categories."""
        for j in self.closed:
            values, known = table.columns[j], self.categories[self.text.index(j)]
            if not len(strangers := _strangers(values, known)):
                continue
            present = len({*look_up(values, known).tolist()} - {-1})
            telling = len(known) <= _FEW_ANSWERS or len(strangers) >= _MANY_STRANGERS
            replaced = telling and present < min(len(known), _FEW_ANSWERS)
            distinct = pd.unique(strangers)
            if replaced or any(_abbreviates(key(a), key(b)) for a in distinct for b in known):
                raise ValueError(
                    f"{table.label(j)} holds {preview(distinct)}, but held only {preview(known)} "
                    "in fit. Spell its answers as they were then. If these are new, leave them "
                    "blank to make offers, and pass them to partial_fit beside the old ones."
                )


def with_squashed(numbers: Array, skewed: Array, knees: Array) -> Array:
    """Append the logarithm-like copies."""
    if not len(skewed):
        return numbers
    return np.concatenate([numbers, np.arcsinh(numbers[skewed] / knees[:, None])])


def _strangers(values: Array, known: list[Any]) -> Array:
    present = values[~is_missing(values)]
    return present[look_up(present, known) < 0] if known else present


def _abbreviates(*labels: Any) -> bool:
    """Tell whether two labels are as "y" is to "yes", or "self-employed" to "self employed"."""
    short, long = sorted(("".join(filter(str.isalnum, str(each))) for each in labels), key=len)
    return short.isalpha() and long.startswith(short) and len(short) in (1, len(long))
