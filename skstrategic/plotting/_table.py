"""A picture of the whole policy."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from ._base import INK, LITERAL, Display, require_columns

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FONT = 9  # points; smaller where the axes are too small for that
_LINE, _LETTER = 1.7, 0.62  # the height of a row and the width of a letter, in font sizes
_PADDING = 2  # letters between columns


class PolicyTableDisplay(Display):
    """A policy's table, with its offers shaded.

    Parameters
    ----------
    table : pandas.DataFrame
        The result of :meth:`skstrategic.StrategicPolicyLearner.policy_table`.

    Attributes
    ----------
    table_ : matplotlib Table
        The cells.
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> import pandas as pd
    >>> from skstrategic.plotting import PolicyTableDisplay
    >>> table = pd.DataFrame({"age": ["under 30", "30 and over"], "share": 0.5, "offer_1": [0, 1]})
    >>> PolicyTableDisplay(table).plot().table_[2, 2].get_text().get_text()
    '100%'
    """

    def __init__(self, table: pd.DataFrame) -> None:
        require_columns(table, ["share"], "policy_table")
        self.table = table

    @classmethod
    def from_estimator(cls, learner: Any, X: Any = None, *, ax: "Axes | None" = None) -> Self:
        """Draw a learner's policy.

        Parameters
        ----------
        learner : StrategicPolicyLearner
            A fitted learner.
        X : array-like or DataFrame of shape (n_samples, n_features), default=None
            The people whose shares are shown. None takes those of recent rounds.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure of the table's size.

        Returns
        -------
        PolicyTableDisplay
            The drawn display.
        """
        return cls(learner.policy_table(X)).plot(ax)

    @property
    def _size(self) -> tuple[float, float]:
        rows = self._cells()
        return _FONT * _LETTER * sum(_widths(rows)) / 72, _FONT * _LINE * len(rows) / 72

    def _cells(self) -> list[list[str]]:
        """Write shares and offers as percentages, and leave out what only repeats."""
        first = self._first_offer - 1
        header = [str(name) for name in self.table.columns]
        header[first + 1 :] = [name.replace("_", " at ", 1) for name in header[first + 1 :]]
        values = self.table.itertuples(index=False)
        rows = [[_written(cell, j >= first) for j, cell in enumerate(row)] for row in values]
        if header[:3] == ["column", "values", "points"]:
            for row, repeats in zip(rows, self.table["column"] == self.table["column"].shift()):
                row[0] *= not repeats
        return [header, *rows]

    @property
    def _first_offer(self) -> int:
        return self.table.shape[1] - self.table.columns.tolist()[::-1].index("share")

    def _draw(self, ax: "Axes") -> None:
        from matplotlib import colormaps
        from matplotlib.transforms import Bbox

        rows = self._cells()
        ax.set_axis_off()
        widths, room = _widths(rows), np.divide(ax.get_window_extent().size, ax.figure.dpi)
        self.table_ = ax.table(rows, cellLoc="left", colWidths=widths, bbox=Bbox.unit())
        self.table_.auto_set_font_size(False)
        size = _FONT * min(1, *(room / self._size))
        for (i, j), cell in self.table_.get_celld().items():
            offer = self.table.iloc[i - 1, j] if i and j >= self._first_offer else 0
            offer = 0 if pd.isna(offer) else offer
            cell.set(
                edgecolor="0.9", facecolor=colormaps["Blues"](0.6 * offer) if offer else "white"
            )
            cell.PAD = 1 / widths[j]
            cell.get_text().set(color=INK, size=size, weight="normal" if i else "bold", **LITERAL)


def _written(cell: Any, is_share: bool) -> str:
    if pd.isna(cell):
        return ""
    return cell if isinstance(cell, str) else format(cell, ".0%" if is_share else "g")


def _widths(rows: list[list[str]]) -> list[int]:
    return [max(map(len, column)) + _PADDING for column in zip(*rows)]
