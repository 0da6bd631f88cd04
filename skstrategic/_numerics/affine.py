"""Recognise scalers that are affine in each column, and recover their coefficients."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.utils.validation import check_is_fitted


def _standardize(center: Any, spread: Any) -> tuple[Any, Any]:
    """Write ``(X - center) / spread`` as a scale and a shift, in double precision."""
    scale = 1 / np.asarray(spread, dtype=np.float64)
    return scale, -scale * center


# Keyed by exact type, since a subclass may transform in any way it likes.
_COEFFICIENTS: dict[type, Callable[[Any], tuple[Any, Any]]] = {
    StandardScaler: lambda s: _standardize(
        s.mean_ if s.with_mean else 0, s.scale_ if s.with_std else 1
    ),
    MinMaxScaler: lambda s: (s.scale_, s.min_),
    MaxAbsScaler: lambda s: _standardize(0, s.scale_),
    RobustScaler: lambda s: _standardize(
        s.center_ if s.with_centering else 0, s.scale_ if s.with_scaling else 1
    ),
}


def flat_steps(estimator: Any) -> list[Any]:
    """List the estimators that act on X in turn, however they are nested or frozen."""
    if isinstance(estimator, FrozenEstimator):
        return flat_steps(estimator.estimator)
    if isinstance(estimator, Pipeline):
        return [step for _, part in estimator.steps for step in flat_steps(part)]
    skipped = estimator is None or (isinstance(estimator, str) and estimator == "passthrough")
    return [] if skipped else [estimator]


def only_scales(transformer: Any) -> bool:
    """Tell whether every step of a transformer, if it has any, is an affine scaler."""
    steps = flat_steps(transformer)
    return all(type(step) in _COEFFICIENTS and not getattr(step, "clip", False) for step in steps)


def check_scalers(transformer: Any) -> None:
    """Refuse a transformer, fitted or not, unless every step is an affine scaler.

    Parameters
    ----------
    transformer : transformer, Pipeline, "passthrough" or None
        Pipelines may be nested.

    Raises
    ------
    ValueError
        Naming the first step that is not such a scaler.
    """
    for step in flat_steps(transformer):
        name = type(step).__name__
        if type(step) not in _COEFFICIENTS:
            known = ", ".join(scaler.__name__ for scaler in _COEFFICIENTS)
            raise ValueError(
                f"The step {name} is not a known affine scaler. Use {known} or 'passthrough', "
                "or transform X beforehand."
            )
        if getattr(step, "clip", False):
            raise ValueError(f"The step {name}(clip=True) is not affine. Set clip=False.")


def scale_and_shift(fitted: Any) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Find the coefficients for which ``fitted.transform(X)`` is ``X * scale + shift``.

    Parameters
    ----------
    fitted : transformer, Pipeline, "passthrough" or None
        Fitted, and accepted by :func:`check_scalers`.

    Returns
    -------
    scale, shift : ndarray of shape (n_features,)
        Without any scaler the number of columns is unknown, and these have shape (1,).

    Examples
    --------
    >>> from sklearn.preprocessing import StandardScaler
    >>> scale_and_shift(StandardScaler().fit([[0.0], [4.0]]))
    (array([0.5]), array([-1.]))
    """
    check_scalers(fitted)
    scale, shift = np.ones(1), np.zeros(1)
    for step in flat_steps(fitted):
        check_is_fitted(step)
        factor, offset = _COEFFICIENTS[type(step)](step)
        factor = factor * np.ones(step.n_features_in_)
        scale, shift = scale * factor, shift * factor + offset
    return scale, shift
