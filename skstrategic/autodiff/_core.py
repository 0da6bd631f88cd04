"""Record operations on arrays, and run them backwards."""

from collections.abc import Callable, Sequence
from functools import wraps
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Rule = Callable[[Array], Array]

_clock = count()


class Tensor:
    """An array that remembers how it was computed.

    Arithmetic, ``@``, indexing, ``.T``, ``.sum`` and ``.mean`` work as in NumPy. NumPy's own
    functions refuse a tensor, so a missing derivative is an error and never a silent zero.

    Parameters
    ----------
    value : ndarray
        The result of the forward pass.
    parents : sequence of (Tensor, callable)
        Each input, with the rule that carries a gradient back to it.
    """

    __slots__ = ("born", "parents", "value")
    __array_ufunc__ = None

    def __init__(self, value: Array, parents: Sequence[tuple["Tensor", Rule]] = ()) -> None:
        self.value, self.parents, self.born = value, parents, next(_clock)

    def __array__(self, *args: Any, **kwargs: Any) -> Array:
        raise TypeError("NumPy cannot differentiate a Tensor; use skstrategic.autodiff instead.")


def value_of(x: Any) -> Any:
    """Return the array behind ``x``, through which no gradient flows.

    Parameters
    ----------
    x : Tensor or ndarray
        A traced or a plain array.

    Returns
    -------
    ndarray
        The plain array.
    """
    return x.value if isinstance(x, Tensor) else x


def primitive(function: Callable[..., tuple[Any, ...]]) -> Callable[..., Any]:
    """Make a differentiable operation from a function that states its own derivative.

    Parameters
    ----------
    function : callable
        Takes plain arrays and returns its result, followed by one rule for each leading
        argument that has a derivative. A rule maps the gradient of the result to the gradient
        of that argument, and need not undo broadcasting.

    Returns
    -------
    callable
        Returns a tensor if any positional argument is one, and a plain array otherwise.

    Examples
    --------
    >>> from skstrategic import autodiff as ad
    >>> cube = ad.primitive(lambda x: (x**3, lambda g: 3 * x**2 * g))
    >>> ad.value_and_grad(cube, 2.0)
    (8.0, [array(12.)])
    """

    @wraps(function)
    def traced(*args: Any, **options: Any) -> Any:
        inputs = [i for i, arg in enumerate(args) if type(arg) is Tensor]
        if not inputs:
            return function(*args, **options)[0]
        out, *rules = function(*[a.value if type(a) is Tensor else a for a in args], **options)
        if inputs[-1] >= len(rules):
            raise TypeError(f"{function.__name__} has no derivative in argument {inputs[-1]}.")
        return Tensor(out, [(args[i], rules[i]) for i in inputs])

    return traced


def vjp(function: Callable[..., Any], *args: Any) -> tuple[Array, Callable[..., list[Array]]]:
    """Run ``function`` once, and return its result with a way to pull gradients back.

    Parameters
    ----------
    function : callable
        Built from this package's operations.
    *args : array-like
        Where to differentiate.

    Returns
    -------
    value : ndarray
        ``function(*args)``.
    pull_back : callable
        Maps a gradient shaped like ``value`` to a list with one gradient per argument.
    """
    leaves = [Tensor(np.asarray(arg)) for arg in args]
    result = function(*leaves)
    if not isinstance(result, Tensor):
        raise TypeError("The result does not depend on the arguments through autodiff operations.")
    history = _latest_first(result)

    def pull_back(gradient: Array, by_row: bool = False) -> list[Array]:
        gradients = {result: gradient}
        for node in history:
            incoming = gradients.pop(node)
            for parent, rule in node.parents:
                part = _unbroadcast(rule(incoming), parent.value.shape, by_row)
                gradients[parent] = gradients[parent] + part if parent in gradients else part
        return [np.asarray(gradients[x]) if x in gradients else 0 * x.value for x in leaves]

    return result.value, pull_back


def value_and_grad(function: Callable[..., Any], *args: Any) -> tuple[float, list[Array]]:
    """Evaluate a scalar function and its gradient in every argument.

    Parameters
    ----------
    function : callable
        Built from this package's operations; returns a scalar.
    *args : array-like
        Where to differentiate.

    Returns
    -------
    value : float
        ``function(*args)``.
    gradients : list of ndarray
        One per argument, in that argument's shape.
    """
    value, pull_back = vjp(function, *args)
    return float(value), pull_back(np.ones_like(value))


def value_and_row_grads(function: Callable[..., Any], *args: Any) -> tuple[Array, list[Array]]:
    """Evaluate one number per row, and every row's own gradient, in a single pass.

    Rows lie along the last axis of every array and must not interact. Arguments that all
    rows share have a last axis of length 1, over which the backward pass does not sum.

    Parameters
    ----------
    function : callable
        Returns an array of shape (n_rows,).
    *args : ndarray of shape (..., 1)
        Where to differentiate.

    Returns
    -------
    values : ndarray of shape (n_rows,)
        ``function(*args)``.
    gradients : list of ndarray of shape (..., n_rows)
        One per argument.
    """
    values, pull_back = vjp(function, *args)
    return values, pull_back(np.ones_like(values), by_row=True)


def _latest_first(result: Tensor) -> list[Tensor]:
    """List the operations behind ``result``, each before those that made its inputs."""
    found, waiting = {result}, [result]
    while waiting:
        for parent, _ in waiting.pop().parents:
            if parent not in found:
                found.add(parent)
                waiting.append(parent)
    return sorted((node for node in found if node.parents), key=lambda node: -node.born)


def _unbroadcast(gradient: Array, shape: tuple[int, ...], by_row: bool) -> Array:
    """Sum ``gradient`` over the axes along which an array of ``shape`` was broadcast."""
    if by_row:
        shape = shape[:-1] + gradient.shape[-1:]
    if gradient.shape == shape:
        return gradient
    padded = (1,) * (gradient.ndim - len(shape)) + shape
    axes = tuple(i for i, size in enumerate(padded) if size != gradient.shape[i])
    return gradient.sum(axis=axes).reshape(shape)
