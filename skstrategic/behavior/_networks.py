"""The probabilities of MLPClassifier and LogisticRegression, in differentiable operations.

Each function builds the map from (n_features, n_rows) to (n_classes, n_rows), over its own
double-precision copy of the weights.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from .. import autodiff as ad

_HIDDEN_LAYERS: dict[str, Callable[..., Any]] = {
    "identity": ad.dense,
    "relu": lambda *layer: ad.dense(*layer, rectify=True),
    "tanh": lambda *layer: ad.tanh(ad.dense(*layer)),
    "logistic": lambda *layer: ad.sigmoid(ad.dense(*layer)),
}


def mlp_forward(model: Any) -> Callable[[Any], Any]:
    """Build the forward pass of a fitted MLPClassifier."""
    if len(model.classes_) < 2:
        raise ValueError(
            f"This MLPClassifier saw only the class {model.classes_.tolist()}, so its two columns "
            "of probabilities do not match classes_. Fit it on at least two classes."
        )
    *hidden, last = (_layer(w.T, b) for w, b in zip(model.coefs_, model.intercepts_))
    activate = _HIDDEN_LAYERS[model.activation]
    multilabel_or_binary = _two_columns if model.n_outputs_ == 1 else ad.sigmoid
    link = ad.softmax if model.out_activation_ == "softmax" else multilabel_or_binary

    def forward(x: Any) -> Any:
        for layer in hidden:
            x = activate(x, *layer)
        return link(ad.dense(x, *last))

    return forward


def logistic_forward(model: Any) -> Callable[[Any], Any]:
    """Build the forward pass of a fitted LogisticRegression."""
    weights = model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_
    layer, link = _layer(weights, model.intercept_), _logistic_link(model)
    return lambda x: link(ad.dense(x, *layer))


def _logistic_link(model: Any) -> Callable[[Any], Any]:
    """Choose how scores become probabilities; before scikit-learn 1.8 there were four ways."""
    scheme = getattr(model, "multi_class", "auto")
    if len(model.classes_) == 2:
        return (lambda score: _two_columns(2 * score)) if scheme == "multinomial" else _two_columns
    return _one_vs_rest if scheme == "ovr" or model.solver == "liblinear" else ad.softmax


def _layer(weights: Any, bias: Any) -> tuple[Any, Any]:
    return np.array(weights, dtype=np.float64), np.array(bias, dtype=np.float64).reshape(-1, 1)


def _two_columns(score: Any) -> Any:
    return ad.sigmoid(np.array([[-1.0], [1.0]]) * score)


def _one_vs_rest(scores: Any) -> Any:
    chances = ad.sigmoid(scores)
    return chances / chances.sum(axis=0)
