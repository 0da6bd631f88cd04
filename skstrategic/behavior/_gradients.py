"""Differentiate a fitted classifier's probabilities with respect to its input."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from .. import autodiff as ad
from .._numerics.affine import check_scalers, flat_steps, scale_and_shift
from ._gaussian_process import gaussian_process_forward
from ._kernels import check_kernel
from ._networks import logistic_forward, mlp_forward

Array = NDArray[np.float64]
Forward = Callable[[Any], Any]

_CHUNK_ROWS = 256
_CHECKED_ROWS = 8
_TOLERANCE = 1e-6  # allows for a registered model that predicts in single precision

# Each builds, from a fitted model, the map from (n_features, n_rows) to (n_classes, n_rows).
_BUILDERS: dict[type, Callable[[Any], Forward]] = {
    MLPClassifier: mlp_forward,
    LogisticRegression: logistic_forward,
    GaussianProcessClassifier: gaussian_process_forward,
}


def input_gradient(fitted_classifier: Any, X: Any) -> Array:
    """Compute the Jacobian of ``predict_proba`` at each row.

    Parameters
    ----------
    fitted_classifier : estimator
        An MLPClassifier, LogisticRegression or GaussianProcessClassifier, or a model added with
        :func:`register_classifier`. It may end a Pipeline of StandardScaler, MinMaxScaler,
        MaxAbsScaler and RobustScaler steps that do not clip.
    X : array-like or dataframe of shape (n_samples, n_features)
        Where to differentiate, in the units that ``predict_proba`` takes.

    Returns
    -------
    ndarray of shape (n_samples, n_classes, n_features)
        Entry ``[i, c, j]`` is the slope of row ``i``'s probability of ``classes_[c]`` in
        feature ``j``. For a multilabel MLP, ``c`` runs over the labels.

    Raises
    ------
    ValueError
        If the model, a step or a kernel has no gradient.
    RuntimeError
        If the function being differentiated does not reproduce ``predict_proba``.

    Notes
    -----
    A Gaussian process's gradient includes the change in its latent variance. Every stock kernel
    is covered, except PairwiseKernel with a chi-squared, precomputed or callable metric. The
    Laplacian kernel and Matern kernels with ``nu <= 0.5`` have a kink at each training row,
    which contributes no slope there.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skstrategic.behavior import input_gradient
    >>> model = LogisticRegression().fit([[-2], [-1], [1], [2]], [0, 0, 1, 1])
    >>> input_gradient(model, [[0]]).round(2)
    array([[[-0.25],
            [ 0.25]]])
    """
    forward = differentiable(fitted_classifier)
    X = _validate_rows(fitted_classifier, X)
    n_classes = _compare(forward, fitted_classifier, X).shape[1]
    jacobian = np.empty((len(X), n_classes, X.shape[1]))
    for start in range(0, len(X), _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        _fill_jacobian(jacobian[rows], forward, X[rows])
    return jacobian


def register_classifier(model_class: type, forward: Callable[[Any, Any], Any] | None = None) -> Any:
    """Give a classifier of your own an input gradient, so that it can model behaviour.

    Parameters
    ----------
    model_class : type
        The classifier's class, which needs ``predict_proba`` and, once fitted, ``classes_``.
        Its subclasses are covered too. Registering a class again replaces its function.
    forward : callable, default=None
        ``forward(fitted_model, X)`` maps ``X`` of shape (n_samples, n_features) to the same
        probabilities as ``predict_proba``, using :mod:`skstrategic.autodiff` operations, in
        which ``@`` takes two matrices. Rows must not interact. Leave it out to get a decorator.

    Returns
    -------
    callable
        ``forward`` itself, or the decorator.

    Notes
    -----
    Registration holds in one process. For parallel searches, register in the module that
    defines the class, so that each worker does so on import.

    Examples
    --------
    >>> from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    >>> from skstrategic import autodiff as ad
    >>> from skstrategic.behavior import input_gradient, register_classifier
    >>> class Discriminant(LinearDiscriminantAnalysis):
    ...     pass
    >>> @register_classifier(Discriminant)
    ... def forward(model, X):
    ...     return ad.softmax(X @ model.coef_.T + model.intercept_, axis=1)
    >>> model = Discriminant().fit([[0], [2], [3], [5], [6], [8]], [0, 0, 1, 1, 2, 2])
    >>> input_gradient(model, [[1], [4]]).shape
    (2, 3, 1)
    """
    if not isinstance(model_class, type):
        raise TypeError(f"{model_class!r} is not a class. Pass the model's class, not an instance.")
    if forward is None:
        return partial(register_classifier, model_class)
    if not callable(forward):
        raise TypeError(f"forward={forward!r} is not callable. Pass a function of (model, X).")
    _BUILDERS[model_class] = lambda model: lambda x: forward(model, x.T).T
    return forward


def differentiable(fitted: Any) -> Forward:
    """Rewrite ``fitted.predict_proba`` in autodiff operations, doing all set-up once.

    Parameters
    ----------
    fitted : estimator
        As for :func:`input_gradient`.

    Returns
    -------
    callable
        Maps a tensor or array of shape (n_samples, n_features), which it does not validate, to
        probabilities of shape (n_samples, n_classes). Build it again after any further fit.
    """
    check_differentiable(fitted)
    scalers, model = _split(fitted)
    if isinstance(model, BaseEstimator):
        check_is_fitted(model)
    forward = _builder(model)(model)
    if scalers is None:
        return lambda X: forward(X.T).T
    scale, shift = (part[:, None] for part in scale_and_shift(scalers))
    return lambda X: forward(X.T * scale + shift).T


def check_differentiable(estimator: Any) -> None:
    """Refuse a model, pipeline step or kernel that has no input gradient.

    Parameters
    ----------
    estimator : estimator
        Fitted or not.

    Raises
    ------
    ValueError
        Naming the part at fault and those that are supported.
    """
    scalers, model = _split(estimator)
    if _builder(model) is gaussian_process_forward and model.kernel is not None:
        check_kernel(model.kernel)
    check_scalers(scalers)


def check_forward(fitted: Any, X: Any) -> None:
    """Compare :func:`differentiable` with ``predict_proba`` on a few rows.

    Parameters
    ----------
    fitted : estimator
        As for :func:`input_gradient`.
    X : array-like or dataframe of shape (n_samples, n_features)
        The rows to sample from.

    Raises
    ------
    RuntimeError
        If they disagree.
    """
    _compare(differentiable(fitted), fitted, _validate_rows(fitted, X))


def _split(estimator: Any) -> tuple[Pipeline | None, Any]:
    """Separate the final model from the steps before it, if there are any."""
    *before, model = flat_steps(estimator) or [estimator]
    return Pipeline([(str(i), step) for i, step in enumerate(before)]) if before else None, model


def _builder(model: Any) -> Callable[[Any], Forward]:
    for model_class in type(model).__mro__:
        if model_class in _BUILDERS:
            return _BUILDERS[model_class]
    known = ", ".join(model_class.__name__ for model_class in _BUILDERS)
    raise ValueError(
        f"{model!r} has no input gradient. Use an instance of one of {known}, "
        "or add your own model with skstrategic.behavior.register_classifier."
    )


def _validate_rows(fitted: Any, X: Any) -> Array:
    """Check X against the columns that the first step was fitted on."""
    first = flat_steps(fitted)[0]
    if isinstance(first, BaseEstimator):
        return validate_data(first, X, reset=False, dtype=np.float64)
    return check_array(X, dtype=np.float64)


def _compare(forward: Forward, fitted: Any, X: Array) -> Array:
    """Return the probabilities of a few rows, provided that ``predict_proba`` agrees."""
    rows = X[:: -(-len(X) // _CHECKED_ROWS)]
    ours = forward(rows)
    names = getattr(flat_steps(fitted)[0], "feature_names_in_", None)
    rows = rows.copy()  # a scaler with copy=False overwrites its input
    with np.errstate(divide="ignore", invalid="ignore"):
        theirs = fitted.predict_proba(rows if names is None else pd.DataFrame(rows, columns=names))
    theirs = np.asarray(theirs)
    if ours.shape != theirs.shape:
        problem = f"has shape {ours.shape}, where predict_proba has {theirs.shape}"
    else:
        # scikit-learn's Gaussian process gives NaN where the latent variance is zero.
        gap = np.abs(ours - theirs).max(where=np.isfinite(theirs), initial=0)
        if gap <= _TOLERANCE:
            return ours
        problem = f"differs from predict_proba by {gap:.3g}"
    raise RuntimeError(
        f"The differentiable form of {type(_split(fitted)[1]).__name__} {problem}, so its "
        "gradient would be wrong. Give register_classifier a function that matches predict_proba."
    )


def _fill_jacobian(out: Array, forward: Forward, X: Array) -> None:
    """Rows do not interact, so one backward pass per class serves them all."""
    probabilities, pull_back = ad.vjp(forward, X)
    for c in range(probabilities.shape[1]):
        chosen = np.zeros_like(probabilities)
        chosen[:, c] = 1
        out[:, c] = pull_back(chosen)[0]
