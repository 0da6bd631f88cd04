"""What all displays share: the axes, the look, and literal text."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GREY = "0.62"
INK = "0.25"
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}  # "$5-$10" is not a formula
_MAX_TICKS = 20


class Display(ABC):
    """Holds the numbers behind one picture, and draws them on request."""

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw the picture.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        Display
            This display, with `ax_` and `figure_` set.
        """
        if ax is None:
            _, ax = _pyplot().subplots(figsize=self._size, layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
        ax.set_axisbelow(True)
        ax.grid(axis="y", color="0.92")
        self._draw(ax)
        self.ax_, self.figure_ = ax, ax.figure
        return self

    @property
    def _size(self) -> tuple[float, float]:
        """The size of a new figure, in inches."""
        return 7, 4.2

    @abstractmethod
    def _draw(self, ax: "Axes") -> None: ...


def _pyplot() -> Any:
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError(
            'Plotting needs Matplotlib. Install it with: pip install "skstrategic[plot]"'
        ) from error
    return plt


def add_legend(ax: "Axes", handles: Sequence[Any], names: Sequence[Any], title: str = "") -> None:
    """Put a legend beside the axes, where it hides no data, or within if they have neighbours."""
    beside: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "frameon": False}
    within: dict[str, Any] = {"loc": "best", "fontsize": "small", "edgecolor": "none"}
    alone = len(ax.figure.axes) == 1 and getattr(ax.figure, "get_layout_engine", bool)()
    # Matplotlib drops labels that start with an underscore, so the names go in afterwards.
    legend = ax.legend(
        handles,
        ["name"] * len(handles),
        title=title or None,
        **(beside if alone else within),
        alignment="left",
        ncols=1 + (len(handles) - 1) // 17,
    )
    for text, name in zip(legend.get_texts(), names):
        text.set(text=str(name), **LITERAL)


def label_levels(ax: "Axes", levels: Sequence[Any]) -> None:
    """Name the levels along the x axis, thinned and slanted if they would collide."""
    ticks = range(0, len(levels), -(-len(levels) // _MAX_TICKS))
    names = [str(levels[tick]) for tick in ticks]
    crowded = max(map(len, names)) * len(names) > 50
    slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if crowded else {}
    ax.set_xticks(ticks, names, **slant, **LITERAL)
    ax.set_xlabel("Level")


def level_colors(n_levels: int) -> np.ndarray:
    """Colours that darken as the level rises."""
    return _pyplot().get_cmap("viridis")(np.linspace(0.9, 0.05, n_levels))


def show_percent(*axes: Any) -> None:
    """Write the ticks of each x or y axis as percentages."""
    from matplotlib.ticker import PercentFormatter

    for axis in axes:
        axis.set_major_formatter(PercentFormatter(1))


def require_columns(table: Any, columns: Sequence[str], source: str) -> None:
    """Refuse a table that is empty or lacks one of the columns."""
    found = list(getattr(table, "columns", []))
    if not isinstance(table, pd.DataFrame) or not set(columns) <= set(found) or table.empty:
        raise ValueError(
            f"Expected a pandas DataFrame with rows and the columns {list(columns)}, got a "
            f"{type(table).__name__} with {found}. Pass the result of {source}."
        )


def require_response(learner: Any) -> None:
    """Refuse a policy that has no model of how people respond."""
    if not hasattr(learner, "predict_response"):
        raise ValueError(
            f"{type(learner).__name__} has no predict_response. Pass a fitted "
            "StrategicPolicyLearner."
        )
