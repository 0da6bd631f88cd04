"""Refuse a log that cannot have come about as it says. An honest one is all but never refused."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from .._core.sample import Sample
from .._numerics.arrays import TINY, at_level, clip_features, fingerprint
from .._typing import Array
from .table import plain

_FALSE_ALARM = 1e-4  # of each test, at any number of rows
_ROUNDING = 0.005  # in an offer that was saved with two decimals
_MOST_COPIES = 30  # of a row that was repeated; more rows that are alike are different people
_MOST_ROWS, _RANKED_ROWS, _MOST_ROUNDS = 50_000, 2000, 30
_ENOUGH = 20  # rows that agree by no accident
_SAME = 0.999  # a correlation, or a share of rows, that only a copy reaches
_MOSTLY = 0.9  # of a round's distinct rows; no more than a third recur by chance
_LONE, _LONE_RATIO, _ANY_RATIO = 3, 500, 1e6  # beyond the rest, no real loss has been seen so far
_REPEATED = (
    "y repeats decisions, with the same people, offers, 'round' and 'id', which would count "
    "twice. Pass each round once, and late outcomes to update_outcomes. If these really are new "
    "decisions, give them their own round or id."
)


def check_drawn(log: Any) -> None:
    """Refuse a ``Log`` whose treatments cannot have been drawn with its offers."""
    chance, rows = at_level(log.offers, log.level), _randomised(log)
    above = chance[rows] > np.linspace(0, 0.9, 10)[:, None]
    by_level, by_round = (
        np.unique(each)[-_MOST_ROUNDS:, None] == each[rows] for each in (log.level, log.round)
    )
    groups = np.vstack([above, ~above, by_level, by_round])
    evidence = _imbalance(np.vstack([groups, 2 * above - 1], dtype=np.float32), log, rows)
    if evidence.max() > 1:
        rows = rows[groups[evidence[: len(groups)].argmax()]]
        was, said = (np.average(a[rows], weights=log.weight[rows]) for a in (log.treatment, chance))
        raise ValueError(
            f"y's 'treatment' cannot have been drawn with its offers: of {len(rows)} rows offered "
            f"{said:.0%} on average, {was:.0%} were treated. Log everyone's decision, not whether "
            "they took it up, and check which label means treated. If the offers are scores that "
            "were cut, state the cutoff with threshold= in make_log."
        )


def check_features(sample: Sample, names: list[str]) -> None:
    """Refuse a feature that was not known until after the decision."""
    rows = _randomised(sample)
    x = clip_features(sample.features[:, rows])
    knows_draw = _imbalance(x - x.sum(axis=1, keepdims=True) / max(len(rows), 1), sample, rows) > 1
    some = sample[:: 1 + len(sample) // _RANKED_ROWS]
    for what, found in (
        ("outcome", _copies_outcome(some[some.observed])),
        ("treatment", knows_draw | _copies_treatment(some)),
    ):
        if found.any():
            raise ValueError(
                f"X's {names[found.argmax()]!r} gives away y's {what!r}, so it cannot have been "
                "known when the offers were made. Drop it, or log the value that it had before."
            )


def check_outcomes(outcome: Array, checked: Array, earlier: Sample | None) -> None:
    """Refuse an outcome that is a code or a slip, unless the user has ``checked`` it."""
    others = np.zeros(0) if earlier is None else earlier.outcome
    # A price of 999 is common enough, but a loss of just that is not.
    if (wild := is_wild(outcome, others, np.where(outcome < 0, 2, 50)) & ~checked).any():
        raise ValueError(
            f"y column 'outcome' holds {plain(outcome[wild][0]):g} in row {wild.argmax()}, far "
            "beyond all others. If it stands for unknown, leave it blank. If it is real, add a "
            "column 'outcome_checked' that is true there, and it keeps its full weight."
        )


def is_wild(values: Array, others: Array, nines_ratio: Array | float) -> Array:
    """Mark codes such as 9999 that lie so many times beyond the rest, and lone giants."""
    pool = np.concatenate([values, others])
    if len(pool := pool[~np.isnan(pool)]) < _ENOUGH:
        return np.zeros(len(values), bool)
    centre, codes = np.median(pool), 10.0 ** np.arange(3, 16) - 1
    rest = np.sort(np.abs(pool[(pool != centre) & ~np.isin(np.abs(pool), codes)] - centre))
    if len(rest) < _ENOUGH:
        return np.zeros(len(values), bool)
    bound = min(_LONE_RATIO * rest[-1 - _LONE], _ANY_RATIO * rest[len(rest) // 2])
    bound = np.where(np.isin(np.abs(values), codes), nines_ratio * rest[-1], bound)
    return np.abs(values - centre) > bound


def check_distinct(batch: Sample) -> None:
    """Refuse a log that holds the same decisions twice under their ids."""
    if batch.id[0] is not None and pd.Index(_identities(batch)[1]).duplicated().sum() >= _ENOUGH:
        raise ValueError(_REPEATED)


def is_remembered(batch: Sample, earlier: Sample) -> bool:
    """Tell whether a log has been passed before, just as it is. Refuse one that overlaps."""
    (content, new), (old, known) = _identities(batch), _identities(earlier)
    distinct = new[~pd.Index(content).duplicated(keep=False)]
    if (again := pd.Index(known).isin(distinct)).sum() < _ENOUGH:
        return False
    single = ~pd.DataFrame({"row": old, "round": earlier.round}).duplicated(keep=False)
    sizes, found = (np.bincount(earlier.round, single & each) for each in (True, again))
    needed = _MOSTLY * np.minimum(sizes, len(distinct)) if batch.id[0] is None else 0
    if not (found >= np.maximum(needed, _ENOUGH)).any():
        return False
    if np.isin(new ^ fingerprint(batch.outcome), known ^ fingerprint(earlier.outcome)).all():
        return True
    raise ValueError(_REPEATED)


def _identities(sample: Sample) -> tuple[Array, Array]:
    """Hash each decision, without and with its names. Its outcome may have come since."""
    scales = np.sqrt(np.arange(2, 2 + len(sample.features)))
    summary = np.einsum("j,jn->n", scales, sample.features), sample.level, sample.treatment
    content = fingerprint(sample.offers, *summary)
    return content, content ^ sample.stamp


def _randomised(log: Any) -> Array:
    chance = at_level(log.offers, log.level)
    rows = np.flatnonzero((chance > 0) & (chance < 1))
    return rows[:: 1 + len(rows) // _MOST_ROWS]


def _imbalance(directions: Array, log: Any, rows: Array) -> Array:
    """Test that treatment less its chance sums to zero along each direction; above 1, it fails.

    This is Bernstein's inequality. Rows that may be one draw count as perfectly correlated.
    """
    chance, weight = at_level(log.offers, log.level)[rows], log.weight[rows]
    copies = _sizes(fingerprint(chance, log.treatment[rows], np.nan_to_num(log.outcome[rows])))
    draws = np.where(copies <= _MOST_COPIES, copies, 1)
    draws = np.maximum(draws, _sizes(log.person[rows])) if log.person.any() else draws
    size = np.abs(directions)
    gap = np.abs(directions @ (weight * (log.treatment[rows] - chance))) - _ROUNDING * size @ weight
    variance = size**2 @ (draws * weight**2 * (chance * (1 - chance) + _ROUNDING))
    largest, gap = (size * (draws * weight)).max(axis=1, initial=0), np.maximum(gap, 0)
    exponent = gap**2 / (2 * (variance + largest * gap / 3) + TINY)
    return exponent / np.log(2 * max(len(directions), 1) / _FALSE_ALARM)


def _sizes(labels: Array) -> Array:
    codes = pd.factorize(labels)[0]
    return np.bincount(codes)[codes]


def _copies_treatment(rows: Sample) -> Array:
    """Find features with one value for just the untreated, unless the offers alone are such."""
    treated, x = rows.treatment, rows.features
    foretold = np.mean((np.vstack([rows.offers, rows.offers.max(axis=0)]) > 0) == treated, axis=1)
    if min(treated.sum(), (~treated).sum()) < _ENOUGH or foretold.max() >= _SAME:
        return np.zeros(len(x), bool)
    return np.mean((x != np.median(x[:, ~treated], axis=1)[:, None]) == treated, axis=1) >= _SAME


def _copies_outcome(rows: Sample) -> Array:
    if not len(rows) or np.sum(rows.outcome != np.median(rows.outcome)) < _ENOUGH:
        return np.zeros(len(rows.features), bool)
    ranks = rankdata(np.vstack([rows.outcome, rows.features]), axis=1) - (len(rows) + 1) / 2
    ranks /= np.linalg.norm(ranks, axis=1, keepdims=True) + TINY
    return np.abs(ranks[1:] @ ranks[0]) >= _SAME
