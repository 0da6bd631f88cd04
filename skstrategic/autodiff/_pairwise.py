"""What kernel methods need. Rows lie along the last axis, and no array has three axes."""

from functools import cache

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

from ._core import Array, primitive
from ._ops import Traced

_ROUNDING = 1e-12  # relative to the largest coordinate


@primitive
def distances(x: Array, points: Array, metric: str = "euclidean") -> Traced:
    """Measure how far every row is from every point.

    Where a row meets a point to within rounding, the distance has a kink. The slope there
    is taken to be zero, the mean of the slopes on either side.

    Parameters
    ----------
    x : Tensor or ndarray of shape (n_features, n_rows)
        The rows.
    points : ndarray of shape (n_points, n_features)
        Held constant.
    metric : {"euclidean", "sqeuclidean", "cityblock"}, default="euclidean"
        As in :func:`scipy.spatial.distance.cdist`.

    Returns
    -------
    Tensor or ndarray of shape (n_points, n_rows)
        The distances.
    """

    def away(weights: Array) -> Array:
        return x * weights.sum(axis=0) - points.T @ weights

    def euclidean(g: Array) -> Array:
        apart = out > _ROUNDING * np.abs(points).max()
        return away(np.divide(g, out, out=np.zeros_like(out), where=apart))

    def cityblock(g: Array) -> Array:
        slopes = np.empty(x.shape)
        for j, column in enumerate(points.T):
            gaps = x[j] - column[:, None]
            apart = np.abs(gaps) > _ROUNDING * np.abs(column).max()
            slopes[j] = np.einsum("pn,pn->n", g, np.sign(gaps) * apart)
        return slopes

    rules = {"euclidean": euclidean, "sqeuclidean": lambda g: 2 * away(g), "cityblock": cityblock}
    if metric not in rules:
        raise ValueError(f"metric={metric!r} has no derivative here; use one of {list(rules)}.")
    out = cdist(points, np.ascontiguousarray(x.T), metric)
    return out, rules[metric]


@primitive
def squared_norm(x: Array, matrix: Array) -> Traced:
    """Compute ``((matrix @ x) ** 2).sum(axis=0)``, with one product for all backward passes.

    Parameters
    ----------
    x : Tensor or ndarray of shape (n_inputs, n_rows)
        The rows.
    matrix : ndarray of shape (n_outputs, n_inputs)
        Held constant.

    Returns
    -------
    Tensor or ndarray of shape (n_rows,)
        The squared length of each row's image.
    """
    image = matrix @ x
    half_slope = cache(lambda: matrix.T @ image)
    return np.einsum("in,in->n", image, image), lambda g: 2 * g * half_slope()


@primitive
def bessel_decay(x: Array, order: float) -> Traced:
    """Compute ``x ** order * K(order, x)``, for the modified Bessel function of the second kind.

    Parameters
    ----------
    x : Tensor or ndarray
        Positive numbers.
    order : float
        Held constant.

    Returns
    -------
    Tensor or ndarray
        Shaped like ``x``; the Matern covariance, up to a factor.
    """
    growth = x**order
    slope = cache(lambda: -growth * special.kv(order - 1, x))
    return growth * special.kv(order, x), lambda g: g * slope()
