"""Pictures of what policies are worth."""

from collections.abc import Mapping
from itertools import cycle
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from ..evaluation import compare_policies
from ._base import GREY, INK, LITERAL, Display, add_legend, require_columns, show_percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TITLES = {
    "value": "Value per person",
    "share_treated": "Share treated",
    "share_up": "Share who move up",
    "seconds": "Seconds of learning",
}


class ValueCurveDisplay(Display):
    """Each learner's value by round: the mean over seeds, in a band from the worst to the best.

    Parameters
    ----------
    history : pandas.DataFrame
        The result of :func:`skstrategic.simulation.simulate`. Or a learner's ``history_``, whose
        realised figures are drawn beside their forecasts.
    references : dict of {str: float}, default=None
        Named horizontal lines, such as the best attainable value.
    column : str, default="value"
        The column to draw, for example "share_up".

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
        One line per learner, then one per reference.
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> import pandas as pd
    >>> from skstrategic.plotting import ValueCurveDisplay
    >>> history = pd.DataFrame({"learner": "ours", "round": [1, 2, 3], "value": [2.0, 4.5, 5.0]})
    >>> display = ValueCurveDisplay.from_history(history, references={"best": 5.1})
    """

    def __init__(
        self,
        history: pd.DataFrame,
        *,
        references: Mapping[str, float] | None = None,
        column: str = "value",
    ) -> None:
        require_columns(history, ["round", column], "simulate, or a learner's history_")
        self.history = history
        self.references = references
        self.column = column

    @classmethod
    def from_history(
        cls,
        history: pd.DataFrame,
        *,
        references: Mapping[str, float] | None = None,
        column: str = "value",
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw a simulation, or a learner's own history.

        Parameters
        ----------
        history : pandas.DataFrame
            The result of :func:`skstrategic.simulation.simulate`, or a learner's ``history_``.
        references : dict of {str: float}, default=None
            Named horizontal lines.
        column : str, default="value"
            The column to draw.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        ValueCurveDisplay
            The drawn display.
        """
        return cls(history, references=references, column=column).plot(ax)

    def _curves(self) -> pd.DataFrame:
        """Name the curves of a learner's own history as a simulation names its learners."""
        history = self.history
        if "learner" in history:
            return history
        pair = {kind: f"{kind}_{self.column}" for kind in ("realised", "forecast")}
        known = {kind: c for kind, c in pair.items() if c in history and history[c].notna().any()}
        curves = (
            history.assign(learner=kind, **{self.column: history[column]})
            for kind, column in (known or {"forecast": self.column}).items()
        )
        return pd.concat(curves)

    def _draw(self, ax: "Axes") -> None:
        self.lines_, names = [], []
        for name, runs in self._curves().groupby("learner", sort=False, observed=True):
            curve = runs.groupby("round")[self.column].agg(["mean", "min", "max"])
            marker = "o" if len(curve) <= 25 else None
            (line,) = ax.plot(curve.index, curve["mean"], linewidth=2, marker=marker, markersize=4)
            band: dict[str, Any] = {"color": line.get_color(), "alpha": 0.18, "linewidth": 0}
            ax.fill_between(curve.index, curve["min"], curve["max"], **band)
            self.lines_.append(line)
            names.append(name)
        for (name, height), style in zip((self.references or {}).items(), cycle(["--", ":", "-."])):
            self.lines_.append(ax.axhline(height, color=INK, linestyle=style, linewidth=1.1))
            names.append(name)
        ax.locator_params(axis="x", integer=True)
        ax.set_xlabel("Round")
        true = "True " * (self.column == "value" and "learner" in self.history)
        known = self.column in _TITLES
        ax.set_ylabel(
            (true + _TITLES[self.column]).capitalize() if known else self.column, **LITERAL
        )
        if self.column.startswith("share_"):
            show_percent(ax.yaxis)
        add_legend(ax, self.lines_, names)


class PolicyValueDisplay(Display):
    """The estimated value of several policies, with intervals.

    Parameters
    ----------
    comparison : pandas.DataFrame
        The result of :func:`skstrategic.compare_policies`.
    gain : bool, default=False
        Whether to draw each policy's gain over the baseline instead of its value.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> import pandas as pd
    >>> from skstrategic.plotting import PolicyValueDisplay
    >>> comparison = pd.DataFrame(
    ...     {"value": [1.0, 2.4], "low": [0.9, 2.0], "high": [1.1, 2.8]}, index=["logged", "new"]
    ... )
    >>> display = PolicyValueDisplay.from_comparison(comparison)
    """

    def __init__(self, comparison: pd.DataFrame, *, gain: bool = False) -> None:
        self.comparison = comparison
        self.gain = gain
        require_columns(comparison, self._columns, "compare_policies")

    @classmethod
    def from_comparison(
        cls, comparison: pd.DataFrame, *, gain: bool = False, ax: "Axes | None" = None
    ) -> Self:
        """Draw a comparison that has already been made.

        Parameters
        ----------
        comparison : pandas.DataFrame
            The result of :func:`skstrategic.compare_policies`.
        gain : bool, default=False
            Whether to draw gains over the baseline.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        PolicyValueDisplay
            The drawn display.
        """
        return cls(comparison, gain=gain).plot(ax)

    @classmethod
    def from_policies(
        cls,
        policies: Mapping[str, Any],
        X: Any,
        y: Any,
        *,
        gain: bool = False,
        ax: "Axes | None" = None,
        **options: Any,
    ) -> Self:
        """Estimate the policies' values from a log, and draw them.

        Parameters
        ----------
        policies : dict of {str: estimator}
            The policies, by name.
        X : array-like or DataFrame of shape (n_samples, n_features)
            The people in the log.
        y : DataFrame
            The log.
        gain : bool, default=False
            Whether to draw gains over the baseline.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        **options : dict
            Passed to :func:`skstrategic.compare_policies`.

        Returns
        -------
        PolicyValueDisplay
            The drawn display.
        """
        return cls(compare_policies(policies, X, y, **options), gain=gain).plot(ax)

    @property
    def _columns(self) -> list[str]:
        return ["gain", "gain_low", "gain_high"] if self.gain else ["value", "low", "high"]

    def _draw(self, ax: "Axes") -> None:
        rows = self.comparison[self._columns]
        for row, (name, centre, low, high) in enumerate(rows.itertuples()):
            is_baseline = low == high == 0 if self.gain else name == "logged"
            color = GREY if is_baseline else "C0"
            if is_baseline:
                ax.axvline(centre, color=GREY, linestyle="--", linewidth=1)
            ax.hlines(row, low, high, color=color, linewidth=2.5)
            ax.plot(centre, row, "o", color=color, markersize=8, markeredgecolor="white")
            place: dict[str, Any] = {"xytext": (0, 8), "textcoords": "offset points"}
            text = f"{centre:,.0f}" if abs(centre) >= 100 else f"{centre:.3g}"
            box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
            ax.annotate(text, (centre, row), ha="center", color=INK, bbox=box, **place)
        ax.set_yticks(range(len(rows)), [str(name) for name in rows.index], **LITERAL)
        ax.set_ylim(len(rows) - 0.5, -0.6)
        ax.set_xlabel(
            "Estimated gain over the baseline" if self.gain else "Estimated value per person"
        )
