"""Check a log and turn it into arrays."""

from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from .._numerics.arrays import at_level
from .._typing import Array
from .draws import hashed, spelt
from .levels import Levels, check_level_count, key, look_up
from .plausibility import check_drawn
from .rounds import round_numbers
from .table import Table, is_missing, parse_numbers, plain, preview, to_numbers

OFFER = "offer_"
_LEAST_WEIGHT = 0.01  # a lower mean weight suggests shares of the whole
_ROUNDING = 1e-6  # how far outside [0, 1] arithmetic may have left an offer


@dataclass(frozen=True)
class Log:
    """A checked log, with the fields of a ``Sample``. People lie along the last axis.

    ``blank`` and ``kept`` are masks on the rows of ``y``; those of weight 0 are neither.
    """

    levels: Levels
    level: Array
    offers: Array
    treatment: Array
    outcome: Array
    weight: Array
    round: Array
    id: Array
    person: Array
    stamp: Array
    start_level: Array
    checked: Array
    blank: Array
    kept: Array


def read_log(y: Any, levels: Any = None, sample_weight: Any = None) -> Log:
    """Read ``y``, taking the levels from its columns unless they are given."""
    table = log_table(y)
    blank = _blank_rows(table)
    weight = _weights(table, sample_weight, blank)
    if not (kept := weight > 0).all():
        table = table.take(np.flatnonzero(kept))
    reported = table.columns[log_column(table, "level")]
    levels, positions = _offer_columns(table, reported, levels)
    level = levels.codes(reported, "y column 'level'")
    offers = np.array([check_offers(table.numbers(j), table.label(j)) for j in positions])
    treatment = _treatment(table.columns[log_column(table, "treatment")])
    _check_possible(treatment, at_level(offers, level), levels.labels[level])
    outcome = table.numbers(log_column(table, "outcome"))
    facts = levels, level, offers, treatment, outcome, weight[kept], *_names(table)
    log = Log(*facts, _start_level(table, levels), _checked(table), blank, kept)
    check_drawn(log)
    return log


def read_outcomes(y: Any) -> tuple[Array, Array, Array]:
    """Read the ids of late outcomes, the outcomes, and which of them the user has checked."""
    table = log_table(y)
    ids, outcome = (log_column(table, name) for name in ("id", "outcome"))
    rows = ~(is_missing(table.columns[ids]) & is_missing(table.columns[outcome]))
    names = np.array(spelt(table.columns[ids][rows], "y column 'id'"), object)
    return names, table.numbers(outcome)[rows], _checked(table)[rows]


def log_table(y: Any) -> Table:
    """Refuse anything but a frame with named columns."""
    if nw.dependencies.is_into_dataframe(y) and (table := Table(y, "y")).names:
        return table
    got = "None" if y is None else f"a {type(y).__name__} of shape {np.asarray(y).shape}"
    raise ValueError(
        "y should be a log: a frame with the columns 'level', 'treatment', 'outcome' and "
        f"'offer_<level>'. Got {got}, without column names. Build the log with make_log."
    )


def log_column(table: Table, name: str) -> int:
    """Find a column of the log, whatever its case and padding."""
    found = _matches(table, name)
    if len(found) == 1:
        return found[0]
    if found:
        raise ValueError(f"y has {len(found)} columns named {name!r}. Keep one.")
    hint = " If it came from a file, check the separator." if table.n_columns == 1 else ""
    raise ValueError(
        f"y has no column {name!r}; its columns are {preview(table.names)}. "
        f"Build the log with make_log.{hint}"
    )


def check_offers(offers: Array, label: str) -> Array:
    """Refuse offers that are not probabilities."""
    bad = ~((offers >= -_ROUNDING) & (offers <= 1 + _ROUNDING))
    if bad.any():
        raise ValueError(
            f"{label} holds {plain(offers[bad][0])!r}, but every offer must be a probability in "
            "[0, 1]. Divide percentages by 100, and rebuild missing offers with "
            "make_log(policy=...)."
        )
    return np.clip(offers, 0, 1)


def _matches(table: Table, name: str) -> list[int]:
    names = table.names or []
    return [j for j, header in enumerate(names) if header.strip().casefold() == name]


def _blank_rows(table: Table) -> Array:
    """Spreadsheets leave rows with nothing in them."""
    blank = np.ones(table.n_rows, bool)
    for name in ("level", "treatment", "outcome"):
        blank[blank] = is_missing(table.columns[log_column(table, name)][blank])
    return blank


def _weights(table: Table, keyword: Any, blank: Array) -> Array:
    """Read the weights from the log's column or from scikit-learn's keyword."""
    given: list[Any] = []
    if _matches(table, "sample_weight"):
        given.append(table.numbers(log_column(table, "sample_weight")))
    if keyword is not None:
        given.append(to_numbers(table.per_row(keyword, "sample_weight"), "sample_weight"))
    weight, *others = (np.where(blank, 0, each) for each in given or [1.0])
    if not (weight >= 0).all():
        row = (weight >= 0).argmin()
        raise ValueError(
            f"sample_weight is {weight[row]:g} in row {row}, but must say how many people the row "
            "stands for: a number of at least 0."
        )
    if others and not np.allclose(weight, others[0]):
        raise ValueError("sample_weight= differs from y's column of that name. Pass one of them.")
    if given and weight.sum() <= _LEAST_WEIGHT * np.count_nonzero(weight):
        raise ValueError(
            f"sample_weight is zero or nearly so: it adds up to {weight.sum():.3g} people. Weights "
            "are counts, not shares; scale them to add up to the number of people."
        )
    return weight


def _offer_columns(table: Table, reported: Array, given: Any) -> tuple[Levels, list[int]]:
    """Pair each level, in order, with the position of its offers."""
    headers = {j: name.strip() for j, name in enumerate(table.names or [])}
    suffixes = {
        j: h[len(OFFER) :].strip() for j, h in headers.items() if h.lower().startswith(OFFER)
    }
    seen = pd.unique(reported[~is_missing(reported)])
    if not len(seen):
        raise ValueError("y column 'level' is blank. Fill in the level that each person reported.")
    if len(seen) > 4 * len(suffixes):
        check_level_count(len(seen), "y column 'level'")
    if not suffixes:
        raise ValueError(
            "y has no 'offer_<level>' columns. Rebuild them from the rule that was in force with "
            "make_log(X, outcome=..., treatment=..., policy=old_model)."
        )
    suffixes = {j: s for j, s in suffixes.items() if _is_offer(table.columns[j], s, seen)}
    names = np.array(list(suffixes.values()), dtype=object)
    levels = Levels(infer_levels(names, seen) if given is None else given)
    found = look_up(names, levels.labels.tolist())
    counts = np.bincount(found[found >= 0], minlength=len(levels))
    if (counts != 1).any() or (found < 0).any():
        raise ValueError(
            f"y needs exactly one offer column for each of the levels {preview(levels.labels)}, "
            f"but has {preview([headers[j] for j in suffixes])}. Give every level its column, and "
            "rename other columns that start with 'offer_'."
        )
    return levels, [list(suffixes)[i] for i in np.argsort(found)]


def _is_offer(values: Array, suffix: str, seen: Array) -> bool:
    """Tell the column of a level from a bystander such as ``offer_id``."""
    keys = [key(label) for label in seen]
    if key(suffix) in keys or isinstance(key(suffix), float):
        return True
    numbers = parse_numbers(values[:1000])
    named = any(isinstance(label, str) for label in keys)
    return named and bool(((numbers >= 0) & (numbers <= 1)).all())


def infer_levels(suffixes: Array, seen: Array) -> list[Any]:
    """Sort numbers; keep names in the order of the columns, spelt as they were reported."""
    keys: list[Any] = [key(suffix) for suffix in suffixes]
    if all(isinstance(number, float) for number in keys):
        whole = all(number.is_integer() for number in keys)
        return sorted({int(k) if whole else float(s) for k, s in zip(keys, suffixes)})
    found = look_up(suffixes, seen.tolist())
    return list(dict.fromkeys(seen[i] if i >= 0 else s for i, s in zip(found, suffixes)))


def _treatment(values: Array) -> Array:
    codes = look_up(values, [0, 1])
    if codes.min() < 0:
        raise ValueError(
            f"y column 'treatment' holds {plain(values[codes.argmin()])!r} in row "
            f"{codes.argmin()}, but must be 0 or 1. For other labels, say which one means "
            "treated with make_log(..., treated=...)."
        )
    return codes.astype(bool)


def _check_possible(treatment: Array, propensity: Array, labels: Array) -> None:
    impossible = propensity == ~treatment
    if impossible.any():
        row = impossible.argmax()
        raise ValueError(
            f"Row {row} of y has treatment {int(treatment[row])}, which its "
            f"'{OFFER}{labels[row]}' of {propensity[row]:g} made impossible "
            f"({impossible.sum()} such rows). Log the offers that were really in force, and "
            "leave out decisions that overrode them."
        )


def _names(table: Table) -> tuple[Array, Array, Array, Array]:
    """Give each row's round, id, person and stamp, as a ``Sample`` has them."""
    at = {n: log_column(table, n) for n in ("round", "id", "person_id") if _matches(table, n)}
    text = {name: spelt(table.columns[j], f"y column {name!r}") for name, j in at.items()}
    rounds, none = np.zeros(table.n_rows, int), np.zeros(table.n_rows, np.uint64)
    if "round" in at:
        rounds = round_numbers(table.columns[at["round"]], table.declared_order(at["round"]))
    hashes = {name: hashed(names) for name, names in text.items()}
    ids = np.array(text.get("id", [None] * table.n_rows), object)
    stamp = hashes.get("id", none) ^ (hashes.get("round", none) >> np.uint64(1))
    return rounds, ids, hashes.get("person_id", none), stamp


def _checked(table: Table) -> Array:
    if not _matches(table, "outcome_checked"):
        return np.zeros(table.n_rows, bool)
    return look_up(table.columns[log_column(table, "outcome_checked")], [True]) == 0


def _start_level(table: Table, levels: Levels) -> Array:
    codes = np.full(table.n_rows, -1)
    if _matches(table, "start_level"):
        values = table.columns[log_column(table, "start_level")]
        if (known := ~is_missing(values)).any():
            codes[known] = levels.codes(values[known], "y column 'start_level'")
    return codes
