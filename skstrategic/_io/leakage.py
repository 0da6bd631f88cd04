"""Detect columns into which an earlier step has mixed the level."""

import numpy as np
from scipy import linalg

from .._typing import Array
from .table import Table, parse_numbers

_ROWS = 2000
_EXACT = 1e-9  # share of variance left over by a relation that holds by construction
_ENOUGH = 12  # rows in which a relation must show, for it not to be chance


def check_leakage(table: Table, positions: list[int], level: Array) -> None:
    """Refuse X if its other columns can rebuild the level, its square, or a product with it."""
    rows = np.linspace(0, table.n_rows - 1, min(_ROWS, table.n_rows)).astype(int)
    numbers = np.array([parse_numbers(column[rows]) for column in table.columns])
    if np.isnan(numbers[positions]).any():
        numbers[positions] = level[rows]
    # Drop the rows with gaps, or the columns if that would leave too few.
    usable = np.isnan(numbers).mean(axis=1) < 0.5
    complete = np.isfinite(numbers[usable]).all(axis=0)
    numbers = numbers[:, complete] if complete.sum() > 4 * _ENOUGH + len(numbers) else numbers
    varied = [j for j, x in enumerate(numbers) if np.isfinite(x).all() and np.ptp(x) > 0]
    others = [j for j in varied if j not in positions]
    if not others or numbers.shape[1] < 4 * _ENOUGH + len(others):
        return
    for position in [j for j in positions if j in varied][:3]:
        found = _culprit(_standard(numbers[position]), _standard(numbers[others]))
        if found is not None:
            raise leakage_error(table, others[found])


def leakage_error(table: Table, position: int) -> ValueError:
    """Describe a column that was derived from the level."""
    return ValueError(
        f"{table.label(position)} is computed from the level, as after PolynomialFeatures or "
        "PCA, so offers at other levels would be wrong. Drop the column, or move the step that "
        "makes it into preprocessor=, which is applied to the raw X."
    )


def _culprit(level: Array, others: Array) -> int | None:
    """Give the column that does most to rebuild something that only mixing could supply."""
    factors = np.vstack([level, others])
    products = factors * level
    # Keep only what a product adds to its own two factors.
    apart = _standard(_without(others, level))
    products = _without(products - products.mean(axis=1, keepdims=True), level)
    products[1:] -= apart * (products[1:] * apart).mean(axis=1, keepdims=True)
    for inputs, targets in ((others, level[None]), (factors, products)):
        weights = linalg.lstsq(inputs.T, targets.T, cond=1e-6, lapack_driver="gelsy")[0]
        exact = (targets - weights.T @ inputs).var(axis=1) < _EXACT * targets.var(axis=1)
        typical = np.median(factors[: len(targets)], axis=1, keepdims=True)
        evident = (factors[: len(targets)] != typical).sum(axis=1) >= 2 * _ENOUGH
        for target in np.flatnonzero(exact & evident & (targets.var(axis=1) > 1e-6)):
            return int(np.abs(weights[-len(others) :, target]).argmax())
    return None


def _without(values: Array, level: Array) -> Array:
    return values - np.outer(values @ level / len(level), level)


def _standard(values: Array) -> Array:
    centred = values - values.mean(axis=-1, keepdims=True)
    return centred / np.maximum(centred.std(axis=-1, keepdims=True), 1e-300)
