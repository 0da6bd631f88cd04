"""Detect columns into which an earlier step has mixed the level."""

import numpy as np

from ._table import Table, parse_numbers
from ._typing import Array

_ROWS = 2000
_EXACT = 1e-9  # share of variance left over by a relation that holds by construction
_ENOUGH = 12  # rows at a level for an exact relation not to be chance


def mixed_in(table: Table, level: Array, skip: list[int]) -> int | None:
    """Give the position of a column that is a product with, or a rotation of, the level."""
    rows = np.linspace(0, table.n_rows - 1, min(_ROWS, table.n_rows)).astype(int)
    columns = {
        j: parse_numbers(table.columns[j][rows]) for j in range(table.n_columns) if j not in skip
    }
    columns = {j: x for j, x in columns.items() if np.isfinite(x).all() and np.ptp(x) > 0}
    if not columns or np.ptp(level[rows]) == 0:
        return None
    values = np.array([(x - x.mean()) / x.std() for x in columns.values()])
    found = _product(values, level[rows])
    if found is None:
        found = _rotation(values, level[rows])
    return None if found is None else list(columns)[found]


def _product(values: Array, level: Array) -> int | None:
    """Find a column that follows another exactly at each level, with a slope that varies."""
    groups = [values[:, level == k] for k in np.unique(level) if (level == k).sum() >= _ENOUGH]
    if len(groups) < 2:
        return None
    follows, slopes = np.ones((len(values),) * 2, bool), []
    for group in sorted(groups, key=lambda group: -group.shape[1])[:4]:
        covariance = np.atleast_2d(np.cov(group))
        variance = np.diag(covariance)
        slopes.append(covariance / np.maximum(variance, _EXACT))
        varied = (group != np.median(group, axis=1, keepdims=True)).sum(axis=1) >= _ENOUGH // 3
        follows &= varied & (variance[:, None] - slopes[-1] * covariance < _EXACT)
    products = (follows & (np.ptp(slopes, axis=0) > 1e-3)).any(axis=1)
    return int(np.flatnonzero(products)[-1]) if products.any() else None


def _rotation(values: Array, level: Array) -> int | None:
    """Find the main column of a combination that is fixed at each level yet varies between them."""
    if values.shape[1] < 2 * (len(values) + level.max()):
        return None
    within = values.copy()
    for k in np.unique(level):
        within[:, level == k] -= values[:, level == k].mean(axis=1, keepdims=True)
    variances, directions = np.linalg.eigh(within @ within.T / len(level))
    fixed = directions[:, variances < _EXACT]
    combinations = fixed.T @ values
    # A rare level and a rare category can coincide in a few rows.
    departs = np.abs(combinations - np.median(combinations, axis=1, keepdims=True)) > 1e-3
    evident = departs.sum(axis=1) >= _ENOUGH
    return int(np.abs(fixed[:, evident]).max(axis=1).argmax()) if evident.any() else None
