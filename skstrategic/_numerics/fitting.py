"""Fit other libraries' models on our behalf."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from functools import cache
from inspect import signature
from threading import Lock
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import BaseCrossValidator
from threadpoolctl import ThreadpoolController

_LIMIT_LOCK = Lock()
_LIMITS: list[Any] = []  # the limit in force, once for each call that is within it


@contextmanager
def interruptible() -> Iterator[None]:
    """Let Ctrl-C through scikit-learn's networks, which turn it into a warning and carry on."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Stochastic Optimizer", ConvergenceWarning)
        warnings.filterwarnings("error", "Training interrupted by user")
        try:
            yield
        except UserWarning as warning:
            if "interrupted by user" in str(warning):
                raise KeyboardInterrupt from None
            raise


def constructor_params(thing: Any) -> dict[str, Any]:
    """Read back the arguments that an object was made with; EconML has no ``get_params``."""
    names = signature(type(thing)).parameters
    return {name: getattr(thing, name) for name in names if hasattr(thing, name)}


def seeded(part: Any, rng: np.random.Generator) -> Any:
    """Clone an estimator, a splitter or a list of them, seeding whatever was left unseeded."""
    if isinstance(part, list | tuple):
        return type(part)(seeded(each, rng) for each in part)
    if isinstance(part, BaseCrossValidator) and getattr(part, "random_state", 0) is None:
        part = copy(part)
        part.random_state = new_seed(rng)
    if not isinstance(part, BaseEstimator):
        return part
    params = part.get_params()
    unseeded = [name for name, v in params.items() if name.endswith("random_state") and v is None]
    return clone(part).set_params(**dict.fromkeys(unseeded, new_seed(rng)))


def new_seed(rng: np.random.Generator) -> int:
    """Draw an integer seed, which is all that scikit-learn and EconML accept."""
    return int(rng.integers(2**31))


def as_generator(random_state: Any, purpose: str) -> np.random.Generator:
    """Start a stream for one purpose, so that reusing a seed for another couples nothing."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    return np.random.default_rng([new_seed(np.random.default_rng(random_state)), *purpose.encode()])


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep BLAS on one thread: our matrices are small, and results then match on any worker.

    The limit is the whole process's, so it is lifted when the last of our threads has left.
    """
    with _LIMIT_LOCK:
        _LIMITS.append(_LIMITS[0] if _LIMITS else _controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _LIMIT_LOCK:
            limit = _LIMITS.pop()
            if not _LIMITS:
                limit.restore_original_limits()


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()
