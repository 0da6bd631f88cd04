"""One view of arrays and of pandas and polars frames."""

import re
from contextlib import suppress
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from .._typing import Array, Column

_ISO_DATE = re.compile(r"\s*\d{4}-\d")
_SMALL = 64  # rows below which converting a whole frame beats converting its columns


class Table:
    """The columns of what a user passed, as arrays. ``names`` serve if it has none."""

    def __init__(self, data: Any, name: str = "X", names: list[str] | None = None) -> None:
        self.name = name
        self.columns: Any
        self.names: list[str] | None
        if isinstance(data, pd.DataFrame):
            self.names, self.columns = (
                [str(n) for n in data.columns.tolist()],
                _pandas_columns(data),
            )
        elif nw.dependencies.is_into_dataframe(data):
            frame = nw.from_native(data, eager_only=True)
            self.names, self.columns = frame.columns, _other_columns(frame)
        else:
            data = _matrix(data, name)
            self.names, self.columns = names, data.T
        self.data = data
        self.n_rows, self.n_columns = data.shape
        if not self.n_rows or not self.n_columns:
            raise ValueError(f"{name} is empty: its shape is {data.shape}. Pass at least one row.")

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, (self.data, self.name, self.names)

    def label(self, position: int) -> str:
        """Name a column for an error message."""
        return f"{self.name} column {self.names[position] if self.names else position!r}"

    def position(self, column: Column, argument: str) -> int:
        """Find the column that ``argument`` names."""
        if isinstance(column, Integral) and -self.n_columns <= int(column) < self.n_columns:
            if self.names and str(column) in self.names and self.names[int(column)] != str(column):
                raise ValueError(
                    f"{argument}={column} is both a position and the name of another column. "
                    f"Pass the name as text, '{column}', or rename the columns."
                )
            return int(column) % self.n_columns
        if self.names and str(column) in self.names:
            return self.names.index(str(column))
        known = f"one of {preview(self.names)} or " if self.names else ""
        raise ValueError(
            f"{argument}={column!r} is not a column of {self.name}. "
            f"Pass {known}a position below {self.n_columns}."
        )

    def numbers(self, position: int, rows: Any = slice(None)) -> Array:
        """Read a column that must hold finite numbers or missing values."""
        return to_numbers(self.columns[position][rows], self.label(position))

    def block(self, positions: Array, rows: slice) -> Array:
        """Read several numeric columns into a new array of shape (n_columns, n_rows)."""
        block: Any
        if one_matrix := isinstance(self.columns, np.ndarray):
            block = self.columns[:, rows][positions]
        else:
            block = [self.columns[position][rows] for position in positions]
        if all(column.dtype.kind not in "mM" for column in block[: 1 if one_matrix else None]):
            # Where this fails, the careful way reads what it can and names what it cannot.
            with suppress(TypeError, ValueError):
                if not np.isinf(numbers := np.asarray(block, dtype=float)).any():
                    return numbers
        return np.array([self.numbers(position, rows) for position in positions])

    def declared_categorical(self) -> set[int]:
        """Positions of the columns whose dtype says that they are categories."""
        if not isinstance(self.data, pd.DataFrame):
            return set()
        return {j for j, dtype in enumerate(self.data.dtypes) if dtype == "category"}

    def declared_order(self, position: int) -> list[Any] | None:
        """Give a column's categories, if its dtype puts them in order."""
        if isinstance(self.data, np.ndarray):
            return None
        if isinstance(self.data, pd.DataFrame):
            dtype = self.data.dtypes.iloc[position]
            return dtype.categories.tolist() if getattr(dtype, "ordered", False) else None
        dtype = nw.from_native(self.data, eager_only=True).schema.dtypes()[position]
        return list(dtype.categories) if isinstance(dtype, nw.Enum) else None

    def is_reordered(self, other: Any) -> bool:
        """Tell whether a pandas object has these same row labels in another order."""
        ours, theirs = self.index, getattr(other, "index", None)
        if ours is None or not isinstance(theirs, pd.Index) or ours.equals(theirs):
            return False
        return len(ours) == len(theirs) and bool(ours.isin(theirs).all())

    def check_aligned(self, other: Any, name: str) -> None:
        """Refuse to match rows by position where their labels say otherwise."""
        if self.is_reordered(other):
            raise ValueError(
                f"X and {name} are out of step: their indexes are in different orders. Align "
                "them with .loc, or reset both to match rows by position."
            )

    def per_row(self, values: Any, name: str) -> Array:
        """Line up one value, or one for each row, with the rows."""
        if np.shape(values) not in ((), (self.n_rows,)):
            raise ValueError(
                f"{name} has shape {np.shape(values)}, but needs one value for each of the "
                f"{self.n_rows} rows of X."
            )
        self.check_aligned(values, name)
        return np.broadcast_to(np.asarray(values), self.n_rows).copy()

    def take(self, rows: Array) -> "Table":
        """Keep the rows at these positions."""
        if isinstance(self.data, np.ndarray):
            return Table(self.data[rows], self.name, self.names)
        if isinstance(self.data, pd.DataFrame):
            return Table(self.data.iloc[rows], self.name)
        return Table(nw.from_native(self.data, eager_only=True)[rows].to_native(), self.name)

    def stacked(self, other: "Table") -> "Table":
        """Put another table with the same columns below this one."""
        if isinstance(self.data, np.ndarray) and isinstance(other.data, np.ndarray):
            return Table(np.concatenate([self.data, other.data]), self.name, self.names)
        frames = [
            t.data if isinstance(t.data, pd.DataFrame) else pd.DataFrame(dict(enumerate(t.columns)))
            for t in (self, other)
        ]
        header = self.names or range(self.n_columns)
        frame = pd.concat([each.set_axis(header, axis=1) for each in frames], ignore_index=True)
        return Table(frame, self.name)

    def replaced(self, new_columns: dict[int, Array]) -> Any:
        """Copy the data, in its own container, with some columns replaced."""
        if isinstance(self.data, np.ndarray):
            fits = all(
                np.can_cast(c.dtype, self.data.dtype, "same_kind") for c in new_columns.values()
            )
            data = self.data.astype(
                self.data.dtype if fits else np.result_type(self.data, *new_columns.values())
            )
            for position, new in new_columns.items():
                data[:, position] = new
            return data
        if isinstance(self.data, pd.DataFrame):
            frame = self.data.copy(deep=False)
            for position, new in new_columns.items():
                frame.isetitem(position, _like(new, frame.iloc[:, position]))
            return frame
        other = nw.from_native(self.data, eager_only=True)
        for position, new in new_columns.items():
            old = other[other.columns[position]]
            series = nw.new_series(old.name, new.tolist(), backend=other.implementation)
            other = other.with_columns(
                series if series.dtype.is_float() else series.cast(old.dtype)
            )
        return other.to_native()

    @property
    def index(self) -> Any:
        """Row labels for results that are pandas frames."""
        return self.data.index if isinstance(self.data, pd.DataFrame) else None


def to_numbers(values: Array, label: str) -> Array:
    """Read finite numbers, with NaN where they are missing, or name the first bad value."""
    numbers = parse_numbers(values)
    unread = np.isinf(numbers)
    if values.dtype.kind not in "biuf":
        unread |= np.isnan(numbers) & ~is_missing(values)
    if unread.any():
        raise ValueError(
            f"{label} holds {plain(values[unread][0])!r} in row {unread.argmax()}, which is not a "
            "finite number. Correct it, or mark it as missing with NaN."
        )
    return numbers


def parse_numbers(values: Array) -> Array:
    """Read numbers, and dates as seconds, with NaN for whatever is neither."""
    if values.dtype.kind in "biuf":
        return values.astype(float)
    if values.dtype.kind in "mM":
        return (values - np.zeros(1, values.dtype)) / np.timedelta64(1, "s")
    series = pd.Series(values, dtype=object)
    if (first := series.first_valid_index()) is not None and _ISO_DATE.match(str(values[first])):
        dates = pd.to_datetime(series, errors="coerce", format="ISO8601", utc=True)
        return parse_numbers(dates.to_numpy("datetime64[us]"))
    return pd.to_numeric(series, errors="coerce").to_numpy(float, na_value=np.nan)


def is_missing(values: Array) -> Array:
    """Mark missing values and blank text."""
    if values.dtype.kind not in "OU":
        return pd.isna(values)
    codes, distinct = pd.factorize(values)
    return np.array([*(not str(value).strip() for value in distinct), True])[codes]


def plain(value: Any) -> Any:
    """Unwrap a NumPy scalar, for messages and files."""
    return value.item() if isinstance(value, np.generic) else value


def preview(values: Any, most: int = 8) -> str:
    """List the first few values for an error message."""
    shown = ", ".join(repr(plain(value)) for value in list(values)[:most])
    return f"[{shown}{', ...' if len(values) > most else ''}]"


def _pandas_columns(frame: pd.DataFrame) -> Any:
    """Give one matrix if that loses nothing, and a list of columns otherwise."""
    if len(frame) < _SMALL and _is_exact(matrix := frame.to_numpy()):
        return matrix.T
    if frame.shape[1] and all(dtype == np.float64 for dtype in frame.dtypes):
        return frame.to_numpy().T
    return [s.to_numpy("datetime64[us]" if s.dtype.kind == "M" else None) for _, s in frame.items()]


def _other_columns(frame: Any) -> Any:
    small = len(frame) < _SMALL and all(dtype.is_numeric() for dtype in frame.schema.dtypes())
    if small and _is_exact(matrix := frame.to_numpy()):
        return matrix.T
    return [column.to_numpy() for column in frame.iter_columns()]


def _is_exact(matrix: Array) -> bool:
    """Floats cannot hold the largest integers, such as some ids."""
    return matrix.dtype.kind != "f" or not (np.abs(matrix) >= 2**53).any()


def _matrix(data: Any, name: str) -> Array:
    matrix = data.toarray() if sparse.issparse(data) else np.asarray(data)
    if matrix.dtype.kind == "U":
        matrix = np.asarray(data, dtype=object)
    if matrix.ndim != 2:
        raise ValueError(
            f"{name} must be a table, but its shape is {matrix.shape}. Reshape your data with "
            "reshape(-1, 1) if it is one column, or reshape(1, -1) if it is one person."
        )
    if matrix.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers or text.")
    return matrix


def _like(values: Array, old: pd.Series) -> Any:
    """Keep a column's categories, which the model behind a policy may rely on."""
    if old.dtype == "category":
        categories = old.cat.categories.union(pd.unique(values), sort=False)
        return pd.Categorical(values, categories, old.cat.ordered)
    return pd.Series(values, old.index).infer_objects()
