"""Type names used across the package."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Traced = Any  # an array, or an autodiff tensor that stands for one
Column = str | int
Columns = Column | Sequence[Column]
