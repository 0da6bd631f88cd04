"""Get checked numeric columns from a CSV file or from OpenML."""

import re
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.errors import EmptyDataError, ParserError, ParserWarning
from sklearn.datasets import fetch_openml

_LABELS = {"0": 0, "0.0": 0, "no": 0, "false": 0, "1": 1, "1.0": 1, "yes": 1, "true": 1}
_NUMBER_HINT = "Correct that row or, for another number format, pass decimal= and thousands=."
_CSV_DEFAULTS = {"index_col": False, "skipinitialspace": True, "low_memory": False}


@dataclass(frozen=True)
class Source:
    """A public table: where it is, and what its columns must hold."""

    data_id: int
    target: tuple[str, ...]  # the names that it goes by
    columns: dict[str, tuple[float, float]]  # the least and greatest plausible values
    whole: tuple[str, ...]
    optional: tuple[str, ...] = ()  # may have empty cells

    def read(self, path: Any, read_options: dict[str, Any]) -> pd.DataFrame:
        """The columns as floats, and the target as "default"."""
        raw = self._fetch(path, read_options).dropna(how="all")
        found = {name: _find(raw, (name,)) for name in self.columns}
        target = _find(raw, self.target)
        if raw.empty:
            raise ValueError(f"{path} has a header but no rows. Export the table again.")
        table = pd.DataFrame({name: self._numbers(name, cells) for name, cells in found.items()})
        default = target.astype(str).str.strip().str.lower().map(_LABELS)
        _refuse(target, default.isna(), "0, 1, 'no' or 'yes'", "Correct or remove that row.")
        return table.assign(default=default.astype(int)).reset_index(drop=True)

    def _fetch(self, path: Any, read_options: dict[str, Any]) -> pd.DataFrame:
        if path is None:
            if read_options:
                raise ValueError(f"The options {read_options} are for a file. Pass its path too.")
            return fetch_openml(data_id=self.data_id, as_frame=True).frame
        try:
            # pandas only warns when it drops the end of rows that are longer than the header.
            with warnings.catch_warnings(action="error", category=ParserWarning):
                return pd.read_csv(path, **_CSV_DEFAULTS | read_options)
        except (UnicodeError, ParserError, ParserWarning, EmptyDataError) as error:
            cause = str(error).strip().rstrip(".")
            raise ValueError(
                f"{path} could not be read as CSV: {cause}. Pass encoding=, sep= or skiprows= to "
                "match the file."
            ) from error

    def _numbers(self, name: str, cells: pd.Series) -> pd.Series:
        numbers = pd.to_numeric(cells.astype(object), errors="coerce").astype(float)
        _refuse(cells, numbers.isna() & cells.notna(), "a number", _NUMBER_HINT)
        if name not in self.optional:
            _refuse(cells, numbers.isna(), "a number", "Fill in or remove that row.")
        # These two catch 20.000 written for twenty thousand.
        low, high = self.columns[name]
        outside = (numbers < low) | (numbers > high) | np.isinf(numbers)
        _refuse(cells, outside, f"a number from {low:g} to {high:g}", _NUMBER_HINT)
        if name in self.whole:
            _refuse(cells, numbers % 1 > 0, "a whole number", _NUMBER_HINT)
        return numbers


def _find(raw: pd.DataFrame, names: tuple[str, ...]) -> pd.Series:
    """The column with one of these names, whatever its case and punctuation."""
    wanted = {_plain(name) for name in names}
    # pandas reads a repeated header "AGE" as "AGE.1".
    matches = [c for c in raw.columns if _plain(re.sub(r"\.\d+$", "", str(c))) in wanted]
    if len(matches) > 1:
        raise ValueError(f"The columns {matches} could each be {names[0]!r}. Keep only one.")
    if not matches:
        raise ValueError(
            f"No column {names[0]!r} in a header that starts {str(raw.columns.tolist())[:120]}. "
            "Pass sep= if commas do not separate the columns, or skiprows= if there are lines "
            "above the header."
        )
    return raw[matches[0]]


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def _refuse(cells: pd.Series, wrong: pd.Series, expected: str, remedy: str) -> None:
    if wrong.any():
        row = wrong.idxmax()
        held = "nothing" if pd.isna(cells[row]) else repr(str(cells[row]))
        raise ValueError(
            f"Column {cells.name!r} has {held} in data row {row + 1}, where {expected} is "
            f"expected. {remedy}"
        )
