"""Typed access to the JSON of a policy file, which is never trusted."""

import math
import reprlib
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import numpy as np

from .._io.table import plain
from .._typing import Array

T = TypeVar("T")
LARGEST = float(np.finfo(float).max)
_EXACT = 2**53  # the largest whole number that every reader of JSON keeps
_DTYPES = ("float32", "float64", "int32", "int64")


class Field:
    """A value in a file. Each method returns it as one type, or refuses it by its ``path``."""

    def __init__(self, value: Any, path: str) -> None:
        self.value, self.path = value, path

    def __getitem__(self, key: str) -> "Field":
        self.require(isinstance(self.value, dict) and key in self.value, f"an object with {key!r}")
        return Field(self.value[key], f"{self.path}.{key}")

    def get(self, key: str) -> "Field":
        """Look up a key that earlier files lack, as null."""
        return self[key] if key in self.value else Field(None, f"{self.path}.{key}")

    def refuse(self, expected: str) -> NoReturn:
        """Say what should have been here."""
        raise ValueError(f"{self.path} is {reprlib.repr(self.value)}, but must be {expected}")

    def require(self, holds: Any, expected: str) -> None:
        """Refuse the value unless a condition holds."""
        if not holds:
            self.refuse(expected)

    def optional(self, read: Callable[..., T], *args: Any) -> T | None:
        """Give None for null, and ``read(self, *args)`` otherwise."""
        return None if self.value is None else read(self, *args)

    def part(self, *kinds: str) -> str:
        """Give the kind of this object."""
        self["part"].require(self["part"].value in kinds, f"one of {kinds}")
        return str(self.value["part"])

    def items(self, length: int | None = None) -> list["Field"]:
        """Read a list."""
        self.require(isinstance(self.value, list), "a list")
        self.require(length in (None, len(self.value)), f"a list of {length}")
        return [Field(item, f"{self.path}[{i}]") for i, item in enumerate(self.value)]

    def flag(self) -> bool:
        """Read a boolean."""
        self.require(isinstance(self.value, bool), "true or false")
        return bool(self.value)

    def text(self) -> str:
        """Read a string."""
        self.require(isinstance(self.value, str), "text")
        return str(self.value)

    def label(self) -> Any:
        """Read the name of a level or category."""
        if not isinstance(self.value, str | bool):
            self.number()
        return self.value

    def number(self, low: float = -LARGEST, high: float = LARGEST) -> float:
        """Read a number within bounds, which also keep out NaN and infinity."""
        holds = type(self.value) in (int, float) and low <= self.value <= high
        self.require(holds, f"a number from {low:g} to {high:g}")
        return float(self.value)

    def integer(self, low: int, high: int = 2**31) -> int:
        """Read a whole number within bounds."""
        self.require(self.number(low, high).is_integer(), "a whole number")
        return int(self.value)

    def array(
        self, shape: tuple[int | None, ...], low: float = -LARGEST, high: float = LARGEST
    ) -> Array:
        """Read an array; None in ``shape`` allows any length. Only listed values are allocated."""
        self.part("array")
        self["dtype"].require(self["dtype"].value in _DTYPES, f"one of {_DTYPES}")
        sizes = [size.integer(0) for size in self["shape"].items(len(shape))]
        expected = [size if wanted is None else wanted for size, wanted in zip(sizes, shape)]
        self["shape"].require(sizes == expected, str(expected))
        values = self["values"].items(math.prod(sizes))
        return np.array([value.number(low, high) for value in values], float).reshape(sizes)

    def indices(self, bound: int) -> Array:
        """Read an array of positions below ``bound``."""
        values = self.array((None,), 0, bound - 1)
        self["values"].require((values % 1 == 0).all(), "whole numbers")
        return values.astype(int)


def array_field(array: Array) -> dict[str, Any]:
    """Write what ``Field.array`` reads."""
    values = array.ravel().tolist()
    return {"part": "array", "dtype": array.dtype.name, "shape": array.shape, "values": values}


def label_field(label: Any) -> Any:
    """Write what ``Field.label`` reads. Other labels, such as intervals, match by their text."""
    if isinstance(plain(label), int) and abs(label) > _EXACT:
        return str(label)
    return plain(label) if isinstance(plain(label), str | int | float | None) else str(label)
