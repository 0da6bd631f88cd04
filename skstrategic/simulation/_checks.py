"""Checks of scalar arguments."""

from numbers import Integral, Real
from typing import Any

import numpy as np


def check_count(name: str, value: Any, minimum: int = 1) -> None:
    """Refuse anything but a whole number of at least ``minimum``."""
    if not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name}={value!r} must be a whole number of at least {minimum}.")


def check_number(name: str, value: Any, maximum: float = np.inf) -> None:
    """Refuse anything but a finite number from 0 to ``maximum``."""
    if (
        not isinstance(value, Real)
        or not np.isfinite(float(value))
        or not 0 <= float(value) <= maximum
    ):
        bounds = "of at least 0" if maximum == np.inf else f"from 0 to {maximum}"
        raise ValueError(f"{name}={value!r} must be a finite number {bounds}.")


def check_option(name: str, value: Any, options: tuple[str, ...]) -> None:
    """Refuse anything but one of ``options``."""
    if value not in options:
        raise ValueError(f"{name}={value!r} is not known. Choose one of {options}.")
