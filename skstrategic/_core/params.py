"""Check the user's settings before any work starts, and notice when they change."""

from collections.abc import Callable, Mapping, Set
from functools import partial
from inspect import isclass, isroutine
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_scalar

from .._numerics.fitting import constructor_params

Check = Callable[[str, Any], None]


def check_number(
    name: str,
    value: Any,
    low: float | None = None,
    high: float | None = None,
    closed: str = "both",
    kind: Any = Real,
) -> None:
    """Refuse anything but a finite number between bounds, of which ``closed`` are allowed."""
    try:
        check_scalar(value, name, kind, min_val=low, max_val=high, include_boundaries=closed)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name}={value!r} is not valid: {error}") from None
    _such_that(np.isfinite, "finite")(name, value)


def check_count(name: str, value: Any, minimum: int = 1) -> None:
    """Refuse anything but a whole number of at least ``minimum``."""
    check_number(name, value, minimum, kind=Integral)


def check_option(name: str, value: Any, options: tuple[str, ...]) -> None:
    """Refuse anything but one of ``options``."""
    _such_that(lambda x: x in options, f"one of {options}")(name, value)


def _such_that(holds: Callable[[Any], Any], expected: str) -> Check:
    def check(name: str, value: Any) -> None:
        if not holds(value):
            raise ValueError(f"{name}={value!r} is not valid: it must be {expected}.")

    return check


def _optional(check: Check) -> Check:
    return lambda name, value: None if value is None else check(name, value)


def _each(check: Check) -> Check:
    """Allow a list too, of a value for each movable column."""

    def check_all(name: str, value: Any) -> None:
        for each in value if _is_flat(value) else [value]:
            check(name, each)

    return check_all


def _is_list(x: Any) -> bool:
    return np.iterable(x) and hasattr(x, "__len__") and not isinstance(x, str | Set | Mapping)


def _is_flat(x: Any) -> bool:
    return _is_list(x) and not any(map(_is_list, x))


def _are_sizes(x: Any) -> bool:
    return np.ndim(x) <= 1 and all(isinstance(n, Integral) and int(n) > 0 for n in np.atleast_1d(x))


_FLAG = _such_that(lambda x: isinstance(x, bool | np.bool_), "True or False")
_COLUMN = _such_that(lambda x: isinstance(x, str | Integral | None), "a column's name or position")
_LIST = _such_that(lambda x: x is None or _is_flat(x), "a list, or None")
_CHECKS: dict[str, Check] = {
    "ineligible": _COLUMN,
    "preprocessor": _optional(_such_that(lambda x: hasattr(x, "transform"), "a transformer")),
    "solver": partial(check_option, options=("plan", "spg")),
    "hidden_layer_sizes": _optional(_such_that(_are_sizes, "a tuple of positive integers")),
    "alpha": _optional(partial(check_number, low=0)),
    "learning_rate": _optional(partial(check_number, low=0, closed="neither")),
    "exploration": partial(check_number, low=0),
    "max_loss": partial(check_number, low=0),
    "explore": _such_that(
        lambda x: x == "auto" if isinstance(x, str) else isinstance(x, Real) and 0 <= float(x) <= 1,
        "'auto', or a share from 0 to 1",
    ),
    "faking": _each(partial(check_number, low=0, high=1)),
    "warmup_rounds": _optional(partial(check_count, minimum=0)),
    "objective": partial(check_option, options=("effect", "outcome")),
    "cost": lambda name, value: None if isinstance(value, str) else check_number(name, value),
    "untreated_outcome": _optional(check_number),
    "max_treated": _optional(partial(check_number, low=0, high=1, closed="right")),
    "ignorable_delay": _FLAG,
    "budget": _optional(partial(check_number, low=0, closed="neither")),
    "policy_class": partial(check_option, options=("network", "scorecard", "tree")),
    "max_segments": _optional(partial(check_number, low=1, high=100, kind=Integral)),
    "monotonic_cst": _such_that(
        lambda x: x is None or isinstance(x, Mapping) or np.ndim(x) == 1, "a dict or a list"
    ),
    "monotone": _FLAG,
    "binary_offers": _FLAG,
    "confidence_level": partial(check_number, low=0, high=1, closed="neither"),
}


def check_params(**params: Any) -> None:
    """Raise a ValueError for the first parameter whose value is not allowed."""
    for name, value in params.items():
        if name in _CHECKS:
            _CHECKS[name](name, value)
    for column, levels, cutpoints in by_column(
        *map(params.get, ("manipulable", "levels", "cutpoints"))
    ):
        _COLUMN("manipulable", column)
        _LIST("levels", levels)
        _LIST("cutpoints", cutpoints)
        if levels is not None and cutpoints is not None:
            raise ValueError(
                "Pass levels= or cutpoints=, not both: bands are always levels 0..K-1."
            )


def by_column(manipulable: Any, levels: Any, cutpoints: Any) -> list[tuple[Any, Any, Any]]:
    """Give these three settings for each movable column in turn."""
    if not _is_list(manipulable) or not len(manipulable):
        return [(manipulable, levels, cutpoints)]
    nothing = [None] * len(manipulable)
    levels, cutpoints = (nothing if each is None else each for each in (levels, cutpoints))
    for name, given in (("levels", levels), ("cutpoints", cutpoints)):
        _such_that(
            lambda x: (
                _is_list(x) and len(x) == len(nothing) and all(e is None or _is_list(e) for e in x)
            ),
            f"a list, or None, for each of the {len(nothing)} movable columns",
        )(name, given)
    return list(zip(manipulable, levels, cutpoints))


def snapshot(value: Any) -> Any:
    """Describe a setting so that ``==`` later tells whether it has changed, even in place."""
    if isinstance(value, Real):
        return [repr(float(value))]
    if isinstance(value, FrozenEstimator):
        return value.estimator
    if isclass(value) or isroutine(value) or isinstance(value, partial):
        return value
    if isinstance(value, dict):
        return {key: snapshot(each) for key, each in value.items()}
    if hasattr(value, "__array__"):
        return snapshot(np.asarray(value).tolist())
    if isinstance(value, list | tuple | range):
        return [snapshot(each) for each in value]
    if hasattr(value, "__dict__"):
        return type(value), snapshot(constructor_params(value))
    return value
