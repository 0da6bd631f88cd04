"""First-order reverse-mode differentiation on NumPy arrays.

``_core`` records and replays operations, ``_ops``, ``_fused`` and ``_pairwise`` define them, and
``_check`` tests them. Every operation also accepts plain arrays, and then returns a plain array.
"""

from ._check import check_gradient
from ._core import Tensor, primitive, value_and_grad, value_and_row_grads, value_of, vjp
from ._fused import dense, inner, logit_mixture, project
from ._ops import (
    clip,
    concatenate,
    erf,
    exp,
    log,
    log_softmax,
    reshape,
    sigmoid,
    sin,
    softmax,
    tanh,
)
from ._pairwise import bessel_decay, distances, squared_norm

__all__ = [
    "Tensor",
    "bessel_decay",
    "check_gradient",
    "clip",
    "concatenate",
    "dense",
    "distances",
    "erf",
    "exp",
    "inner",
    "log",
    "log_softmax",
    "logit_mixture",
    "primitive",
    "project",
    "reshape",
    "sigmoid",
    "sin",
    "softmax",
    "squared_norm",
    "tanh",
    "value_and_grad",
    "value_and_row_grads",
    "value_of",
    "vjp",
]
