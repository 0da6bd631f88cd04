"""Learn an encoder. It reaches the policy file, so it holds nothing that describes a few people."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler

from .._core.sample import Sample
from .._numerics.arrays import TINY
from .._typing import Array
from .encoder import Encoder, with_squashed
from .levels import key
from .log import Log
from .table import MAX_FEATURES, Table, is_missing, parse_numbers, plain, preview

_FIT_ROWS = 100_000
_CROWD = 20  # people who must share a label, or differ from a column's usual number
_FEWEST_ROWS, _ONE_IN = 3, 50  # a short log of counts may hold that crowd in fewer rows
_MOST_INDICATORS = 500  # of all columns together; beyond it, those that predict best are kept
_MANY_LABELS = 50
_COVERED, _COVERED_BY_NUMBERS = 0.5, 0.95  # of rows; rare numbers are the tails, which matter most
_FEWEST_VALUES, _SKEWNESS, _KURTOSIS = 10, 0.8, 8  # beyond which a logarithm is worth adding
_KNEE = 0.05  # the quantile of a column's sizes, below which its copy is straight


def fit_encoder(
    table: Table, skip: list[int], log: Log | Sample, categorical: Collection[int] = ()
) -> Encoder:
    """Learn the rules for every column but those in ``skip``.

    Dtypes decide what is a category. Text is one unless all of it reads as numbers or dates, and
    is read both ways if it is all digits.
    """
    rows = slice(None, None, -(-table.n_rows // _FIT_ROWS))
    people, declared = _People(log, rows), {*table.declared_categorical(), *categorical}
    numeric, labels, closed = [], {}, []
    for j in (j for j in range(table.n_columns) if j not in skip):
        values = table.columns[j][rows]
        is_number, is_category = (False, True) if j in declared else _readings(values)
        if is_number and people.vary_in(table.numbers(j, rows)):
            numeric.append(j)
        if is_category:
            labels[j], covered = people.categories(values)
            if covered == 1 and not is_number and len(labels[j]) > 1:
                closed.append(j)
            if not is_number and j not in declared:
                _check_covered(values, covered, table.label(j))
    numbers = table.block(np.array(numeric, int), rows)
    gappy = np.flatnonzero(np.isnan(numbers).any(axis=1))
    if (room := MAX_FEATURES - len(numeric) - len(gappy)) < 0:
        raise ValueError(
            f"{table.name} makes {MAX_FEATURES - room} features, above the limit of "
            f"{MAX_FEATURES}. Select some, or reduce them with a preprocessor=."
        )
    kept = _most_telling(labels, min(room, _MOST_INDICATORS))
    closed = [j for j in closed if len(kept[j]) == len(labels[j])]
    scaling = _scaling(numbers, room - sum(map(len, kept.values())))
    return Encoder(
        np.array(numeric, int), gappy, *scaling, [*kept], [*kept.values()], closed, table.names
    )


class _People:
    """Who is behind some rows, and what they went on to do."""

    def __init__(self, log: Log | Sample, rows: slice) -> None:
        self.weight, person = log.weight[rows], log.person[rows]
        self.person = pd.factorize(person)[0] if person.any() else np.arange(len(person))
        self.fewest = np.clip((self.person.max() + 1) / _ONE_IN, _FEWEST_ROWS, _CROWD)
        outcome, treated = log.outcome[rows], log.treatment[rows]
        facts = log.level[rows], *(np.where(treated == arm, outcome, np.nan) for arm in (0, 1))
        self.facts = pd.DataFrame(dict(enumerate(facts)))

    def are_many(self, which: Array) -> bool:
        """Tell whether these rows are a crowd."""
        people = np.count_nonzero(np.bincount(self.person[which]))
        return bool(self.weight[which].sum() >= _CROWD and people >= self.fewest)

    def vary_in(self, numbers: Array) -> bool:
        """Tell whether a crowd differs from the usual number, or only from those who lack it."""
        if not self.are_many(present := ~np.isnan(numbers)):
            return False
        unusual = present & (numbers != np.quantile(numbers[present], 0.5, method="lower"))
        return self.are_many(unusual if unusual.any() else ~present)

    def categories(self, values: Array) -> tuple[pd.Series, float]:
        """Score the labels that a crowd shares by how much they predict; also give their share."""
        codes, distinct = pd.factorize(values)
        merged = pd.factorize(np.array([key(each) for each in distinct], object))[0]
        spellings = sorted(zip(merged, map(plain, distinct)), key=lambda pair: str(pair[1]).strip())
        labels = dict(reversed(spellings))
        groups = np.where(is_missing(values), np.nan, np.append(merged, -1)[codes])
        units = pd.DataFrame({"weight": self.weight, "person": self.person}).groupby(groups)
        common = (units.weight.sum() >= _CROWD) & (units.person.nunique() >= self.fewest)
        facts = ((self.facts - self.facts.mean()) / (self.facts.std() + TINY)).groupby(groups)
        scores = (facts.mean() ** 2 * facts.count()).sum(axis=1)[common]
        covered = units.size()[common].sum() / max(units.size().sum(), 1)
        return scores.set_axis(pd.Index([labels[int(i)] for i in scores.index], object)), covered


def _readings(values: Array) -> tuple[bool, bool]:
    """Say whether a column is read as numbers, and whether as categories."""
    if values.dtype.kind in "biufmM":
        return True, False
    distinct = pd.unique(values[~is_missing(values)])
    if np.isnan(parse_numbers(distinct)).any():
        return False, True
    return True, all(isinstance(each, str) and each.strip().isdecimal() for each in distinct)


def _check_covered(values: Array, covered: float, label: str) -> None:
    """Refuse text whose categories cover few rows: names, or numbers and dates in disguise."""
    distinct = pd.unique(values[~is_missing(values)])
    with_digits = np.mean([any(map(str.isdigit, str(each))) for each in distinct[:_MANY_LABELS]])
    needed = _COVERED_BY_NUMBERS if with_digits > 0.5 else _COVERED
    if len(distinct) > _MANY_LABELS and covered < needed:
        raise ValueError(
            f"{label} holds text such as {preview(distinct[np.isnan(parse_numbers(distinct))], 3)}"
            f", and {1 - covered:.0%} of it is too rare to learn from. Drop the column if it names "
            "people, convert it if it is numbers or dates, or else give it the category dtype."
        )


def _most_telling(scores: dict[int, pd.Series], most: int) -> dict[int, list[Any]]:
    """Keep the best of all columns' categories, in an order that does not depend on the rows'."""
    ranked = sorted(np.concatenate([[], *scores.values()]), reverse=True)
    bar = ranked[most] if len(ranked) > most else -np.inf
    return {
        j: sorted(each.index[each > bar], key=lambda label: str(key(label)))
        for j, each in scores.items()
    }


def _scaling(numbers: Array, room: int) -> tuple[Array, Array, Array, Array]:
    """Pick the skewed columns, if there is room for them; give knees, centres and spreads."""
    present = [column[~np.isnan(column)] for column in numbers]
    skewed = np.flatnonzero([_is_skewed(column) for column in present])[:room]
    sizes = (np.abs(present[j][present[j] != 0]) for j in skewed)
    knees = np.array([float(f"{np.quantile(size, _KNEE):.1e}") for size in sizes])  # nobody's own
    if not len(numbers):
        return skewed, knees, np.zeros((0, 1)), np.ones((0, 1))
    scaler = StandardScaler().fit(with_squashed(numbers, skewed, knees).T)
    return skewed, knees, scaler.mean_[:, None], scaler.scale_[:, None]


def _is_skewed(column: Array) -> bool:
    if len(pd.unique(column[:: 1 + len(column) // MAX_FEATURES])) < _FEWEST_VALUES:
        return False
    centred = (column - column.mean()) / column.std()
    squared = centred * centred
    return bool(abs(np.mean(squared * centred)) > _SKEWNESS or np.mean(squared**2) > _KURTOSIS)
