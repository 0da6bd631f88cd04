"""Several steps in one primitive, for hot paths. Rows lie along the last axis."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ._core import Array, primitive
from ._ops import Traced

_MOST_FRICTION = 300.0  # keeps every product of two exponentials a normal float64


def _shared(step: Callable[[Array], Any]) -> Callable[[Array], Any]:
    """Let the rules of one primitive share a first step, computed once per gradient."""
    last: list[Any] = [None, None]

    def once(g: Array) -> Any:
        if last[0] is not g:
            last[:] = g, step(g)
        return last[1]

    return once


@primitive
def dense(x: Array, weights: Array, bias: Array, rectify: bool = False) -> Traced:
    """Compute ``weights @ x + bias``, and with ``rectify`` its positive part.

    Parameters
    ----------
    x : Tensor or ndarray of shape (n_inputs, n_rows)
        The inputs.
    weights : Tensor or ndarray of shape (n_units, n_inputs)
        One row per unit.
    bias : Tensor or ndarray of shape (n_units, 1)
        Added to every row.
    rectify : bool, default=False
        Whether to replace negative results by zero.

    Returns
    -------
    Tensor or ndarray of shape (n_units, n_rows)
        The layer's output.
    """
    out = weights @ x
    out += bias
    if rectify:
        np.maximum(out, 0, out=out)
    inner = _shared(lambda g: g * (out > 0) if rectify else g)
    return out, lambda g: weights.T @ inner(g), lambda g: inner(g) @ x.T, inner


@primitive
def project(weights: Array, x: Array) -> Traced:
    """Compute ``weights[..., 0] @ x``, in a form that can keep each row's gradient.

    Parameters
    ----------
    weights : Tensor or ndarray of shape (n_units, n_inputs, 1)
        Shared by all rows.
    x : ndarray of shape (n_inputs, n_rows)
        Held constant.

    Returns
    -------
    Tensor or ndarray of shape (n_units, n_rows)
        The product.
    """
    return weights[..., 0] @ x, lambda g: g[:, None] * x


@primitive
def logit_mixture(appeal: Array, shares: Array, cost: Array, rates: Array) -> Traced:
    """Average a logit choice over types that pay different multiples of a cost.

    ``out[s, u, i]`` is the sum over types ``c`` of ``shares[c, i]`` times the softmax over
    ``u`` of ``appeal[u, i] - rates[c] * cost[s, u]``. The exponential splits into a factor
    for the row and one for the type, so no array has all four axes.

    Parameters
    ----------
    appeal : Tensor or ndarray of shape (n_levels, n_rows) or (n_levels, n_levels, n_rows)
        What each level is worth, perhaps by start. Appeals must lie within 300 of each other.
    shares : Tensor or ndarray of shape (n_types, n_rows)
        The weight of each type.
    cost : Tensor or ndarray of shape (n_levels, n_levels, 1)
        Of moving from ``s`` to ``u``; zero on the diagonal and not negative.
    rates : Tensor or ndarray of shape (n_types, 1)
        The multiple of the cost that each type pays.

    Returns
    -------
    Tensor or ndarray of shape (n_levels, n_levels, n_rows)
        The probability of choosing ``u`` from the start ``s``.
    """
    cost, rates = cost[:, None, :, 0], rates[None]
    pull, ease, inverse = _logit_factors(appeal, cost, rates)
    weight = inverse * shares
    out = ease.mT @ weight
    out *= pull

    @_shared
    def backward(g: Array) -> tuple[Array, Array, Array]:
        pulled = g * pull
        mean = ease @ pulled  # of g, over the choices of each start and type
        mean *= inverse
        return pulled, mean, mean * weight

    def to_appeal(g: Array) -> Array:
        if pull.ndim == 3:
            return g * out - pull * (ease.mT @ backward(g)[2])
        return np.einsum("sun,sun->un", g, out) - pull * (_flat(ease).T @ _flat(backward(g)[2]))

    def to_cost(g: Array) -> Array:
        pulled, _, weighted_mean = backward(g)
        paid = (ease * rates).mT
        return pull * (paid @ weighted_mean) - pulled * (paid @ weight)

    def to_rates(g: Array) -> Array:
        pulled, _, weighted_mean = backward(g)
        paid = ease * cost
        expected = np.einsum("scn,scn->cn", paid @ pull, weighted_mean)
        return expected - np.einsum("scn,scn->cn", paid @ pulled, weight)

    return out, to_appeal, lambda g: backward(g)[1].sum(axis=0), to_cost, to_rates


@primitive
def logit_likelihood(
    appeal: Array, shares: Array, cost: Array, rates: Array, level: Array
) -> Traced:
    """Give ``logit_mixture`` at each row's ``level`` alone, (s, n); ``appeal`` is (u, n)."""
    cost, rates, rows = cost[:, None, :, 0], rates[None], np.arange(len(level))
    pull, ease, inverse = _logit_factors(appeal, cost, rates)
    chosen = ease.take(level, axis=2)  # (s, c, n)
    chosen *= inverse
    chosen *= pull[level, rows]
    out = np.einsum("scn,cn->sn", chosen, shares)

    @_shared
    def backward(g: Array) -> tuple[Array, Array]:
        weight = chosen * shares
        weight *= g[:, None]
        return weight, weight * inverse

    def to_appeal(g: Array) -> Array:
        slope = -pull * (_flat(ease).T @ _flat(backward(g)[1]))
        slope[level, rows] += (g * out).sum(axis=0)
        return slope

    def to_cost(g: Array) -> Array:
        slope = (ease * rates).mT @ backward(g)[1]
        slope *= pull
        slope[:, level, rows] -= (rates.mT @ backward(g)[0])[:, 0]
        return slope

    def to_rates(g: Array) -> Array:
        expected = np.einsum("scn,scn->cn", _product(ease * cost, pull), backward(g)[1])
        return expected - np.einsum("scn,sn->cn", backward(g)[0], cost[:, 0, level])

    return out, to_appeal, lambda g: np.einsum("scn,sn->cn", chosen, g), to_cost, to_rates


def _logit_factors(appeal: Array, cost: Array, rates: Array) -> tuple[Array, Array, Array]:
    """Give the row's factor; the type's, (s, c, u); and one over their product's sum, (s, c, n)."""
    pull = np.exp(appeal - appeal.max(axis=-2, keepdims=True))
    ease = np.exp(-np.minimum(rates * cost, _MOST_FRICTION))
    totals = _product(ease, pull)
    return pull, ease, np.reciprocal(totals, out=totals)


def _product(by_start: Array, other: Array) -> Array:
    """Multiply a stack of matrices; one product is quicker, if all meet the same matrix."""
    if other.ndim == 3:
        return by_start @ other
    return (_flat(by_start) @ other).reshape(*by_start.shape[:2], -1)


def _flat(stack: Array) -> Array:
    return stack.reshape(-1, stack.shape[-1])


@primitive
def inner(a: Array, b: Array) -> Traced:
    """Compute ``(a * b).sum(axis=0)`` without storing the product.

    Parameters
    ----------
    a, b : Tensor or ndarray
        Of equal length along the first axis; the other axes broadcast.

    Returns
    -------
    Tensor or ndarray
        The sum of products, without the first axis.
    """
    return np.einsum("i...,i...->...", a, b), lambda g: g * b, lambda g: g * a
