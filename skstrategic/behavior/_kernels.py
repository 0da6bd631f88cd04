"""The Gaussian process kernels of scikit-learn, in differentiable operations.

Each rule takes rows ``x`` of shape (n_features, n_rows) and training ``points`` of shape
(n_points, n_features). It returns k(point, row), of shape (n_points, n_rows), and k(row, row),
of shape (n_rows,). Either is a plain number where it does not depend on the row.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.gaussian_process import kernels

from .. import autodiff as ad

Points = NDArray[np.float64]
Covariances = tuple[Any, Any]
Rule = Callable[[Any, Any, Points], Covariances]


def covariances(kernel: Any, x: Any, points: Points) -> Covariances:
    """Evaluate a kernel that :func:`check_kernel` accepts."""
    return _RULES[type(kernel)](kernel, x, points)


def check_kernel(kernel: Any) -> None:
    """Raise a ValueError that names the first part of ``kernel`` without a gradient."""
    kind = type(kernel)
    if kind not in _RULES:
        known = ", ".join(known.__name__ for known in _RULES)
        raise ValueError(f"The kernel {kind.__name__} has no input gradient. Use one of {known}.")
    if kind is kernels.PairwiseKernel and kernel.metric not in _METRICS:
        raise ValueError(
            f"PairwiseKernel(metric={kernel.metric!r}) has no input gradient. "
            f"Use a metric from {list(_METRICS)}."
        )
    for part in ("k1", "k2", "kernel"):
        if hasattr(kernel, part):
            check_kernel(getattr(kernel, part))


def _scaled_distances(kernel: Any, x: Any, points: Points, metric: str) -> Any:
    length = np.ravel(kernel.length_scale).astype(np.float64)
    return ad.distances(x / length[:, None], points / length, metric)


def _rbf(kernel: Any, x: Any, points: Points) -> Covariances:
    return ad.exp(-0.5 * _scaled_distances(kernel, x, points, "sqeuclidean")), 1.0


def _matern(kernel: Any, x: Any, points: Points) -> Covariances:
    nu = kernel.nu
    if nu == np.inf:
        return _rbf(kernel, x, points)
    distance = _scaled_distances(kernel, x, points, "euclidean")
    if nu == 0.5:
        return ad.exp(-distance), 1.0
    if nu in (1.5, 2.5):
        s = math.sqrt(2 * nu) * distance
        polynomial = 1 + s if nu == 1.5 else 1 + s + s**2 / 3
        return polynomial * ad.exp(-s), 1.0
    s = math.sqrt(2 * nu) * ad.clip(distance, np.finfo(float).eps, None)  # K is infinite at 0
    return 2 ** (1 - nu) / math.gamma(nu) * ad.bessel_decay(s, nu), 1.0


def _rational_quadratic(kernel: Any, x: Any, points: Points) -> Covariances:
    squared = _scaled_distances(kernel, x, points, "sqeuclidean")
    return (1 + squared / (2 * kernel.alpha)) ** -kernel.alpha, 1.0


def _exp_sine_squared(kernel: Any, x: Any, points: Points) -> Covariances:
    wave = ad.sin(np.pi / kernel.periodicity * ad.distances(x, points))
    return ad.exp(-2 / kernel.length_scale**2 * wave**2), 1.0


def _of_dot_products(shape: Callable[[Any], Any], x: Any, points: Points) -> Covariances:
    return shape(points @ x), shape(ad.inner(x, x))


def _dot_product(kernel: Any, x: Any, points: Points) -> Covariances:
    return _of_dot_products(lambda dot: dot + kernel.sigma_0**2, x, points)


def _sum(kernel: Any, x: Any, points: Points) -> Covariances:
    first, second = covariances(kernel.k1, x, points), covariances(kernel.k2, x, points)
    return first[0] + second[0], first[1] + second[1]


def _product(kernel: Any, x: Any, points: Points) -> Covariances:
    first, second = covariances(kernel.k1, x, points), covariances(kernel.k2, x, points)
    return first[0] * second[0], first[1] * second[1]


def _power(kernel: Any, x: Any, points: Points) -> Covariances:
    cross, own = covariances(kernel.kernel, x, points)
    if 0 < kernel.exponent < 1:  # a root has infinite slope where its base underflows
        cross, own = ad.clip(cross, 1e-300, None), ad.clip(own, 1e-300, None)
    return cross**kernel.exponent, own**kernel.exponent


def _option(kernel: Any, name: str, default: float) -> float:
    return (kernel.pairwise_kernels_kwargs or {}).get(name, default)


def _polynomial(kernel: Any, x: Any, points: Points) -> Covariances:
    offset, degree = _option(kernel, "coef0", 1), _option(kernel, "degree", 3)
    return _of_dot_products(lambda dot: (kernel.gamma * dot + offset) ** degree, x, points)


def _sigmoid(kernel: Any, x: Any, points: Points) -> Covariances:
    offset = _option(kernel, "coef0", 1)
    return _of_dot_products(lambda dot: ad.tanh(kernel.gamma * dot + offset), x, points)


def _unit_length(x: Any) -> Any:
    """Normalise along the first axis, leaving a zero vector as it is."""
    squared = ad.inner(x, x)
    return x * (squared + (ad.value_of(squared) == 0)) ** -0.5


def _cosine(kernel: Any, x: Any, points: Points) -> Covariances:
    return _of_dot_products(lambda dot: dot, _unit_length(x), _unit_length(points.T).T)


def _decay_with(metric: str) -> Rule:
    return lambda kernel, x, points: (ad.exp(-kernel.gamma * ad.distances(x, points, metric)), 1.0)


_METRICS: dict[str, Rule] = {
    "linear": lambda kernel, x, points: _of_dot_products(lambda dot: dot, x, points),
    "poly": _polynomial,
    "polynomial": _polynomial,
    "sigmoid": _sigmoid,
    "cosine": _cosine,
    "rbf": _decay_with("sqeuclidean"),
    "laplacian": _decay_with("cityblock"),
}

# Keyed by exact type: a subclass is another kernel, as Matern is of RBF.
_RULES: dict[type, Rule] = {
    kernels.RBF: _rbf,
    kernels.Matern: _matern,
    kernels.RationalQuadratic: _rational_quadratic,
    kernels.ExpSineSquared: _exp_sine_squared,
    kernels.DotProduct: _dot_product,
    kernels.ConstantKernel: lambda kernel, x, points: (kernel.constant_value,) * 2,
    kernels.WhiteKernel: lambda kernel, x, points: (0.0, kernel.noise_level),
    kernels.PairwiseKernel: lambda kernel, x, points: _METRICS[kernel.metric](kernel, x, points),
    kernels.Sum: _sum,
    kernels.Product: _product,
    kernels.Exponentiation: _power,
}
