"""Pictures of the fitted response."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from .._io.log import read_log
from ._base import (
    INK,
    LITERAL,
    Display,
    add_legend,
    level_colors,
    require_response,
    show_percent,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_N_STEPS = 21
_N_BINS = 10
_MIN_BIN_SIZE = 20


class ResponseDisplay(Display):
    """The mix of levels as the offer at one level rises from 0 to 1.

    Parameters
    ----------
    shares : pandas.DataFrame
        The share of people at each level (the columns) for each size of the offer (the index).
    level : object
        The level whose offer varies.

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
        One line per level.
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> import pandas as pd
    >>> from skstrategic.plotting import ResponseDisplay
    >>> shares = pd.DataFrame({"low": [0.6, 0.4, 0.1], "high": [0.4, 0.6, 0.9]}, index=[0, 0.5, 1])
    >>> ResponseDisplay(shares, "high").plot().ax_.get_xlabel()
    'Offer at level high'
    """

    def __init__(self, shares: pd.DataFrame, level: Any) -> None:
        self.shares = shares
        self.level = level

    @classmethod
    def from_estimator(
        cls, learner: Any, X: Any, *, level: Any = None, ax: "Axes | None" = None
    ) -> Self:
        """Draw a learner's fitted response to an offer at one level, with none at the others.

        Parameters
        ----------
        learner : StrategicPolicyLearner
            A fitted learner.
        X : array-like or DataFrame of shape (n_samples, n_features)
            The people to average over.
        level : object, default=None
            The level whose offer varies. None takes the last.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        ResponseDisplay
            The drawn display.
        """
        require_response(learner)
        offers = np.zeros_like(learner.predict_response(X))
        levels = np.asarray(learner.levels_).tolist()
        level = levels[-1] if level is None else level
        if level not in levels:
            raise ValueError(f"level={level!r} is not known. Choose one of {levels}.")
        sizes, shares = np.linspace(0, 1, _N_STEPS), []
        for size in sizes:
            offers[:, levels.index(level)] = size
            shares.append(learner.predict_response(X, offers=offers).mean(axis=0))
        return cls(pd.DataFrame(shares, index=sizes, columns=levels), level).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        self.lines_ = []
        for (level, share), color in zip(self.shares.items(), level_colors(self.shares.shape[1])):
            width = 3 if level == self.level else 1.6
            self.lines_ += ax.plot(self.shares.index, share, color=color, linewidth=width)
        ax.set_xlabel(f"Offer at level {self.level}", **LITERAL)
        ax.set(ylabel="Share who report each level", xlim=(0, 1), ylim=(-0.02, 1.02))
        show_percent(ax.xaxis, ax.yaxis)
        add_legend(ax, self.lines_, list(self.shares.columns), "Level")


class ResponseCalibrationDisplay(Display):
    """How often people reported each level, against the chance that the model gave it.

    Predictions are grouped into ten bins of equal width. Bins with under 20 people are left out,
    unless no bin of that level has as many.

    Parameters
    ----------
    predicted : array-like of shape (n_samples, n_levels)
        The predicted chance of reporting each level.
    reported : array-like of shape (n_samples,)
        The position in `levels` of the level that each person reported.
    levels : array-like of shape (n_levels,)
        The names of the levels.

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
        One line per level.
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from skstrategic.plotting import ResponseCalibrationDisplay
    >>> display = ResponseCalibrationDisplay([[0.5, 0.5]] * 4, [0, 1, 1, 1], ["low", "high"])
    >>> display.plot().lines_[1].get_xydata().tolist()
    [[0.5, 0.75]]
    """

    def __init__(self, predicted: Any, reported: Any, levels: Any) -> None:
        self.predicted, self.reported = np.asarray(predicted), np.asarray(reported)
        self.levels = list(levels)
        expected = (len(self.reported), len(self.levels))
        if self.predicted.shape != expected:
            raise ValueError(
                f"predicted has shape {self.predicted.shape}. Give a row for each person and a "
                f"column for each level: {expected}."
            )
        if not np.isin(self.reported, np.arange(len(self.levels))).all():
            raise ValueError(
                f"reported holds {np.unique(self.reported).tolist()[:10]}. Give positions in "
                f"levels, from 0 to {len(self.levels) - 1}."
            )

    @classmethod
    def from_estimator(cls, learner: Any, X: Any, y: Any, *, ax: "Axes | None" = None) -> Self:
        """Check a learner's fitted response against a log, ideally one it has not seen.

        Parameters
        ----------
        learner : StrategicPolicyLearner
            A fitted learner.
        X : array-like or DataFrame of shape (n_samples, n_features)
            The people in the log.
        y : DataFrame
            The log.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        ResponseCalibrationDisplay
            The drawn display.
        """
        require_response(learner)
        log = read_log(y, levels=getattr(learner, "levels_", None))
        predicted = learner.predict_response(X, offers=log.offers.T)
        return cls(predicted, log.level, log.levels.labels).plot(ax)

    def _curve(self, code: int) -> pd.DataFrame:
        """The mean prediction and the observed share in each bin, for one level."""
        chance = self.predicted[:, code]
        people = pd.DataFrame({"predicted": chance, "observed": self.reported == code})
        bins = people.groupby(np.minimum((chance * _N_BINS).astype(int), _N_BINS - 1))
        return bins.mean()[bins.size() >= min(_MIN_BIN_SIZE, bins.size().max())]

    def _draw(self, ax: "Axes") -> None:
        (ideal,) = ax.plot([0, 1], [0, 1], "--", color=INK, linewidth=1)
        self.lines_ = []
        for code, color in enumerate(level_colors(len(self.levels))):
            curve = self._curve(code)
            self.lines_ += ax.plot(*curve.to_numpy().T, "o-", color=color, markersize=4)
        ax.set(xlabel="Predicted chance of reporting the level", ylabel="Share who reported it")
        show_percent(ax.xaxis, ax.yaxis)
        add_legend(ax, [*self.lines_, ideal], [*self.levels, "Perfect fit"], "Level")
