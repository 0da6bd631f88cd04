"""Check hyperparameters before any work starts."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._outcome.econml import check_cate_estimator
from ..behavior._response import ChoiceMixture, check_behavior_model


def _number(low: float = -np.inf, high: float = np.inf) -> Callable[[Any], bool]:
    return lambda x: isinstance(x, Real) and bool(np.isfinite(float(x))) and low <= float(x) <= high


def _optional(check: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda x: x is None or check(x)


def _sizes(x: Any) -> bool:
    return np.ndim(x) <= 1 and all(isinstance(n, Integral) and int(n) > 0 for n in np.atleast_1d(x))


_FLAG = (lambda x: isinstance(x, bool | np.bool_), "True or False")
_COLUMN = (
    _optional(lambda x: isinstance(x, str | Integral)),
    "a column's name or position, or None",
)
_LIST = (_optional(lambda x: np.ndim(x) == 1), "a list, or None")
_ALLOWED: dict[str, tuple[Callable[[Any], bool], str]] = {
    "manipulable": _COLUMN,
    "ineligible": _COLUMN,
    "levels": _LIST,
    "cutpoints": _LIST,
    "preprocessor": (_optional(lambda x: hasattr(x, "transform")), "a transformer, or None"),
    "solver": (lambda x: x in ("plan", "spg"), "'plan' or 'spg'"),
    "hidden_layer_sizes": (_optional(_sizes), "a tuple of positive integers, or None"),
    "alpha": (_optional(_number(0)), "a number of at least 0, or None"),
    "learning_rate": (_optional(_number(1e-12)), "a positive number, or None"),
    "exploration": (_number(0), "a number of at least 0"),
    "explore": (_number(0, 1), "a number from 0 to 1"),
    "warmup_rounds": (
        _optional(lambda x: isinstance(x, Integral) and int(x) >= 0),
        "a count, or None",
    ),
    "objective": (lambda x: x in ("effect", "outcome"), "'effect' or 'outcome'"),
    "cost": (
        lambda x: isinstance(x, str) or _number()(x),
        "a number, or the name of a column of X",
    ),
    "untreated_outcome": (_optional(_number()), "a number, or None"),
    "max_treated": (_optional(_number(1e-12, 1)), "a share above 0 and at most 1, or None"),
    "monotone": _FLAG,
    "binary_offers": _FLAG,
}


def check_params(**params: Any) -> None:
    """Raise a ValueError for the first parameter whose value is not allowed."""
    for name, value in params.items():
        if name in _ALLOWED and not _ALLOWED[name][0](value):
            raise ValueError(f"{name}={value!r} is not valid: it must be {_ALLOWED[name][1]}.")
    if params.get("levels") is not None and params.get("cutpoints") is not None:
        raise ValueError("Pass levels= or cutpoints=, not both: bands are always levels 0..K-1.")
    if params.get("solver") == "spg":
        if isinstance(params["behavior_model"], ChoiceMixture):
            raise ValueError("ChoiceMixture needs the default solver, 'plan'. Pass a classifier.")
        if params["binary_offers"] and params["max_treated"] is not None:
            raise ValueError("max_treated together with binary_offers needs solver='plan'.")
    check_behavior_model(params.get("behavior_model"))
    check_cate_estimator(params.get("cate_estimator"))
