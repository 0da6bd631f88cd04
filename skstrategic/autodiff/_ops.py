"""Elementary operations, each with its derivative beside its value."""

from collections.abc import Callable
from itertools import accumulate, pairwise
from operator import itemgetter
from typing import Any

import numpy as np
from scipy import special

from ._core import Array, Tensor, primitive

Traced = tuple[Any, ...]


@primitive
def add(a: Array, b: Array) -> Traced:
    """Compute ``a + b``."""
    return a + b, lambda g: g, lambda g: g


@primitive
def subtract(a: Array, b: Array) -> Traced:
    """Compute ``a - b``."""
    return a - b, lambda g: g, lambda g: -g


@primitive
def multiply(a: Array, b: Array) -> Traced:
    """Compute ``a * b``."""
    return a * b, lambda g: g * b, lambda g: g * a


@primitive
def divide(a: Array, b: Array) -> Traced:
    """Compute ``a / b``."""
    out = a / b
    return out, lambda g: g / b, lambda g: -g * out / b


@primitive
def power(x: Array, exponent: float) -> Traced:
    """Compute ``x ** exponent`` for a constant exponent."""
    return x**exponent, lambda g: g * exponent * x ** (exponent - 1)


@primitive
def matmul(a: Array, b: Array) -> Traced:
    """Compute ``a @ b`` for matrices."""
    return a @ b, lambda g: g @ b.T, lambda g: a.T @ g


@primitive
def exp(x: Array) -> Traced:
    """Compute the exponential.

    Parameters
    ----------
    x : Tensor or ndarray
        Of any shape.

    Returns
    -------
    Tensor or ndarray
        ``e ** x``, element by element.
    """
    out = np.exp(x)
    return out, lambda g: g * out


@primitive
def log(x: Array) -> Traced:
    """Compute the natural logarithm.

    Parameters
    ----------
    x : Tensor or ndarray
        Positive numbers.

    Returns
    -------
    Tensor or ndarray
        Shaped like ``x``.
    """
    return np.log(x), lambda g: g / x


@primitive
def tanh(x: Array) -> Traced:
    """Compute the hyperbolic tangent.

    Parameters
    ----------
    x : Tensor or ndarray
        Of any shape.

    Returns
    -------
    Tensor or ndarray
        Between -1 and 1, shaped like ``x``.
    """
    out = np.tanh(x)
    return out, lambda g: g * (1 - out * out)


@primitive
def sigmoid(x: Array) -> Traced:
    """Compute the logistic function.

    Parameters
    ----------
    x : Tensor or ndarray
        Of any shape.

    Returns
    -------
    Tensor or ndarray
        ``1 / (1 + exp(-x))``, element by element.
    """
    out = special.expit(x)
    return out, lambda g: g * out * (1 - out)


@primitive
def sin(x: Array) -> Traced:
    """Compute the sine.

    Parameters
    ----------
    x : Tensor or ndarray
        Angles in radians.

    Returns
    -------
    Tensor or ndarray
        Shaped like ``x``.
    """
    return np.sin(x), lambda g: g * np.cos(x)


@primitive
def erf(x: Array) -> Traced:
    """Compute the error function.

    Parameters
    ----------
    x : Tensor or ndarray
        Of any shape.

    Returns
    -------
    Tensor or ndarray
        Between -1 and 1, shaped like ``x``.
    """
    return special.erf(x), lambda g: g * np.exp(-x * x) * (2 / np.pi**0.5)


@primitive
def clip(x: Array, low: float | None, high: float | None) -> Traced:
    """Limit ``x`` to an interval, outside which the gradient is zero.

    Parameters
    ----------
    x : Tensor or ndarray
        Of any shape.
    low, high : float or None
        Constant ends of the interval; None leaves that side open.

    Returns
    -------
    Tensor or ndarray
        Shaped like ``x``.
    """
    out = np.clip(x, low, high)
    return out, lambda g: g * (out == x)


@primitive
def softmax(x: Array, axis: int = 0) -> Traced:
    """Turn scores into probabilities along ``axis``.

    Parameters
    ----------
    x : Tensor or ndarray
        The scores.
    axis : int, default=0
        Where the alternatives lie.

    Returns
    -------
    Tensor or ndarray
        Shaped like ``x``; sums to 1 along ``axis``.
    """
    out = np.exp(x - x.max(axis=axis, keepdims=True))
    out /= out.sum(axis=axis, keepdims=True)
    return out, lambda g: out * (g - (g * out).sum(axis=axis, keepdims=True))


@primitive
def log_softmax(x: Array, axis: int = 0) -> Traced:
    """Turn scores into log-probabilities along ``axis``.

    Parameters
    ----------
    x : Tensor or ndarray
        The scores.
    axis : int, default=0
        Where the alternatives lie.

    Returns
    -------
    Tensor or ndarray
        Shaped like ``x``; finite even where the probability underflows.
    """
    shifted = x - x.max(axis=axis, keepdims=True)
    odds = np.exp(shifted)
    whole = odds.sum(axis=axis, keepdims=True)
    return shifted - np.log(whole), lambda g: g - odds * (g.sum(axis=axis, keepdims=True) / whole)


@primitive
def total(x: Array, axis: int | None = None, keepdims: bool = False) -> Traced:
    """Sum along ``axis``, or over everything."""

    def rule(g: Array) -> Array:
        g = g if keepdims or axis is None else np.expand_dims(g, axis)
        return g + np.zeros(x.shape, g.dtype)

    return x.sum(axis=axis, keepdims=keepdims), rule


@primitive
def index(x: Array, where: Any) -> Traced:
    """Compute ``x[where]``."""

    def rule(g: Array) -> Array:
        spread = np.zeros(x.shape, g.dtype)
        np.add.at(spread, where, g)
        return spread

    return x[where], rule


@primitive
def reshape(x: Array, leading: tuple[int, ...]) -> Traced:
    """Give every axis but the last the shape ``leading``.

    Parameters
    ----------
    x : Tensor or ndarray of shape (..., n_rows)
        Rows lie along the last axis.
    leading : tuple of int
        The new shape of one row.

    Returns
    -------
    Tensor or ndarray
        Of shape ``(*leading, n_rows)``.
    """
    return x.reshape(*leading, x.shape[-1]), lambda g: g.reshape(*x.shape[:-1], g.shape[-1])


@primitive
def transpose(x: Array) -> Traced:
    """Reverse the axes."""
    return x.T, lambda g: g.T


@primitive
def concatenate(*parts: Array, axis: int = 0) -> Traced:
    """Join arrays along ``axis``.

    Parameters
    ----------
    *parts : Tensor or ndarray
        Passed one by one, and alike in shape but for ``axis``.
    axis : int, default=0
        Where to join; a keyword argument.

    Returns
    -------
    Tensor or ndarray
        The parts, in order.
    """
    cuts = accumulate((part.shape[axis] for part in parts), initial=0)
    before = (slice(None),) * (axis % parts[0].ndim)
    rules = [itemgetter((*before, slice(start, end))) for start, end in pairwise(cuts)]
    return np.concatenate(parts, axis), *rules


def _swapped(operation: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, b: operation(b, a)


_BINARY = {"add": add, "sub": subtract, "mul": multiply, "truediv": divide, "matmul": matmul}
_METHODS = {
    **{f"__{name}__": operation for name, operation in _BINARY.items()},
    **{f"__r{name}__": _swapped(operation) for name, operation in _BINARY.items()},
    "__neg__": lambda x: multiply(x, -1),
    "__pow__": power,
    "__getitem__": index,
    "sum": total,
    "mean": lambda x: total(x) / x.value.size,
    "shape": property(lambda x: x.value.shape),
    "T": property(transpose),
}
for _name, _method in _METHODS.items():
    setattr(Tensor, _name, _method)
