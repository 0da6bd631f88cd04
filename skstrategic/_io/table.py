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
MAX_FEATURES = 1000  # the effect model's memory grows as the square of their number


class Table:
    """The columns of what a user passed, as arrays. ``names`` serve if it has none."""

    def __init__(self, data: Any, name: str = "X", names: list[str] | None = None) -> None:
        self.name = name
        self.columns: Any
        self.names: list[str] | None
        if hasattr(type(data), "collect"):
            raise ValueError(f"{name} is a {type(data).__name__}. Call its collect() first.")
        if isinstance(data, pd.DataFrame):
            self.names, self.columns = [*map(str, data.columns.tolist())], _pandas_columns(data)
        elif nw.dependencies.is_into_dataframe(data):
            frame = nw.from_native(data, eager_only=True)
            self.names, self.columns = frame.columns, [c.to_numpy() for c in frame.iter_columns()]
        else:
            data = _matrix(data, name)
            self.names, self.columns = names, data.T
        self.data = data
        self.n_rows, self.n_columns = data.shape
        if not self.n_rows or not self.n_columns:
            raise ValueError(f"{name} is empty: its shape is {data.shape}. Pass at least one row.")
        for j in range(self.n_columns if getattr(self.columns, "dtype", "O") == "O" else 0):
            if _is_nested(self.columns[j]):
                raise ValueError(
                    f"{self.label(j)} holds lists or records. Give each entry its own column."
                )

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
        if not len(positions):
            return np.zeros((0, len(range(self.n_rows)[rows])))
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
        if isinstance(self.data, np.ndarray):
            return set()
        if isinstance(self.data, pd.DataFrame):
            return {j for j, dtype in enumerate(self.data.dtypes) if _is_categorical(dtype)}
        dtypes = nw.from_native(self.data, eager_only=True).schema.dtypes()
        return {j for j, dtype in enumerate(dtypes) if isinstance(dtype, nw.Categorical | nw.Enum)}

    def declared_order(self, position: int) -> list[Any] | None:
        """Give a column's categories, if its dtype puts them in order."""
        if isinstance(self.data, np.ndarray):
            return None
        if isinstance(self.data, pd.DataFrame):
            dtype = self.data.dtypes.iloc[position]
            return dtype.categories.tolist() if getattr(dtype, "ordered", False) else None
        dtype = nw.from_native(self.data, eager_only=True).schema.dtypes()[position]
        return list(dtype.categories) if isinstance(dtype, nw.Enum) else None

    def check_aligned(self, other: Any, name: str) -> None:
        """Refuse to match rows by position where the labels that they share say otherwise."""
        ours, theirs = self.index, getattr(other, "index", None)
        if ours is None or not isinstance(theirs, pd.Index) or ours.equals(theirs):
            return
        shared = ours.isin(theirs)
        permuted = ours.is_unique and shared.all()
        unlabelled = theirs.equals(pd.RangeIndex(len(theirs))) and not permuted
        if not unlabelled and not ours[shared].equals(theirs[theirs.isin(ours)]):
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
    """Give one matrix if that copies nothing, and a list of columns otherwise."""
    if frame.shape[1] and all(dtype == np.float64 for dtype in frame.dtypes):
        return frame.to_numpy().T
    return [_pandas_column(series) for _, series in frame.items()]


def _pandas_column(series: pd.Series) -> Array:
    if series.dtype.kind == "M":
        return pd.DatetimeIndex(series).to_numpy("datetime64[us]")
    if series.dtype.kind == "m":
        return pd.TimedeltaIndex(series).to_numpy()
    return series.to_numpy(object if series.dtype == "category" else None)


def _is_categorical(dtype: Any) -> bool:
    return isinstance(dtype, pd.CategoricalDtype) or str(dtype).startswith("dictionary")


def _is_nested(column: Array) -> bool:
    if column.dtype != object or not pd.api.types.infer_dtype(column).startswith("mixed"):
        return column.ndim > 1 or column.dtype.kind == "V"
    return not all(map(pd.api.types.is_scalar, column))


def _matrix(data: Any, name: str) -> Array:
    if sparse.issparse(data) and data.shape[-1] > MAX_FEATURES:
        raise ValueError(
            f"{name} has {data.shape[-1]} columns, above the limit of {MAX_FEATURES} features. "
            "Select some, or pass categories unencoded in a frame."
        )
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
