"""The probabilities of a fitted GaussianProcessClassifier, in differentiable operations.

This reads attributes of scikit-learn's private binary model, so callers compare the result
with ``predict_proba``. Rows lie along the last axis.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from .. import autodiff as ad
from ._kernels import Covariances, Points, check_kernel, covariances

# scikit-learn stands this weighted sum of error functions in for the logistic function.
_SLOPES = np.array([[0.41], [0.4], [0.37], [0.44], [0.39]])
_WEIGHTS = np.array([[-1854.8214151, 3516.89893646, 221.29346712, 128.12323805, -2010.49422654]])


def gaussian_process_forward(model: Any) -> Callable[[Any], Any]:
    """Build the map from (n_features, n_rows) to probabilities (n_classes, n_rows)."""
    binaries = _binary_models(model)
    posteriors = [_posterior(binary) for binary in binaries]
    kernels = [binary.kernel_ for binary in binaries]
    for kernel in kernels:
        check_kernel(kernel)
    if all(kernel == kernels[0] for kernel in kernels):  # untuned: evaluate it once
        kernels = kernels[:1]
    points = np.array(binaries[0].X_train_, dtype=np.float64)

    def forward(x: Any) -> Any:
        priors = [_prior(kernel, x, points) for kernel in kernels]
        priors *= len(posteriors) // len(kernels)
        chances = [posterior(*prior) for posterior, prior in zip(posteriors, priors)]
        if len(chances) == 1:
            return ad.concatenate(1 - chances[0], chances[0])
        stacked = ad.concatenate(*chances)
        return stacked / stacked.sum(axis=0)

    return forward


def _binary_models(model: Any) -> list[Any]:
    if model.n_classes_ == 2:
        return [model.base_estimator_]
    if model.multi_class == "one_vs_one":
        raise ValueError(
            "GaussianProcessClassifier(multi_class='one_vs_one') gives no probabilities for "
            f"{model.n_classes_} classes. Use multi_class='one_vs_rest'."
        )
    return model.base_estimator_.estimators_


def _prior(kernel: Any, x: Any, points: Points) -> Covariances:
    """Evaluate the kernel, spreading a constant one over all points and rows."""
    cross, own = covariances(kernel, x, points)
    if np.ndim(ad.value_of(cross)) < 2:
        cross = cross + np.zeros_like(points) @ x
    return cross, own


def _posterior(binary: Any) -> Callable[[Any, Any], Any]:
    """Build the map from covariances to one class's probability, of shape (1, n_rows).

    Under the Laplace approximation the latent function has mean ``(y - pi) @ cross`` and
    variance ``own - |inv(L) @ sqrt(W) @ cross|**2``. Against that normal distribution, each
    ``erf(slope * f)`` averages to ``erf(slope * mean / sqrt(1 + 2 * slope**2 * variance))``.
    """
    residuals = (binary.y_train_ - binary.pi_)[None]
    whiten = solve_triangular(binary.L_, np.diag(binary.W_sr_), lower=True)

    def probability(cross: Any, own: Any) -> Any:
        mean, variance = residuals @ cross, own - ad.squared_norm(cross, whiten)
        terms = ad.erf(_SLOPES * mean * (1 + 2 * _SLOPES**2 * variance) ** -0.5)
        return ad.clip(_WEIGHTS / 2 @ (1 + terms), 0, None)  # rounding can reach -2e-13

    return probability
