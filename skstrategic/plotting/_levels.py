"""Pictures with the levels along the x axis."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._io.adapter import ask_policy
from .._io.levels import JOIN
from .._typing import Columns
from ._base import GREY, INK, Display, add_legend, label_levels, require_response, show_percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_N_PEOPLE = 60
_MOST_NAMED, _LEAST_SHARE = 8, 0.01  # menus in the legend, and of people for a menu to be there


class LevelMixDisplay(Display):
    """The share of people at each level, before and after they respond to a policy.

    Parameters
    ----------
    before, after : array-like of shape (n_levels,)
        The shares.
    levels : array-like of shape (n_levels,)
        The names of the levels.

    Attributes
    ----------
    bars_ : list of matplotlib BarContainer
        The bars before and after.
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from skstrategic.plotting import LevelMixDisplay
    >>> from skstrategic.simulation import make_coupon
    >>> LevelMixDisplay.from_population(make_coupon(), [0, 1]).after.round(2).tolist()
    [0.25, 0.75]
    """

    def __init__(self, before: Any, after: Any, levels: Any) -> None:
        self.before, self.after, self.levels = np.asarray(before), np.asarray(after), list(levels)
        if not self.before.shape == self.after.shape == (len(self.levels),):
            raise ValueError(
                f"before and after have shapes {self.before.shape} and {self.after.shape}. Give "
                f"one share for each of the {len(self.levels)} levels."
            )

    @classmethod
    def from_estimator(cls, learner: Any, X: Any, *, ax: "Axes | None" = None) -> Self:
        """Draw the mix that a learner expects with no incentive to move, and under its policy.

        Parameters
        ----------
        learner : StrategicPolicyLearner
            A fitted learner.
        X : array-like or DataFrame of shape (n_samples, n_features)
            The people to average over.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        LevelMixDisplay
            The drawn display.
        """
        require_response(learner)
        after = learner.predict_response(X)
        before = learner.predict_response(X, offers=np.zeros_like(after))
        return cls(before.mean(axis=0), after.mean(axis=0), learner.levels_).plot(ax)

    @classmethod
    def from_population(cls, population: Any, policy: Any, *, ax: "Axes | None" = None) -> Self:
        """Draw the true mix in a simulated population.

        Parameters
        ----------
        population : Population
            The people.
        policy : estimator or array-like of shape (n_levels,)
            The policy that they respond to.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        LevelMixDisplay
            The drawn display.
        """
        truth = population.summary(policy)
        return cls(truth.starting_mix, truth.level_mix, truth.level_mix.index).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        position = np.arange(len(self.levels))
        self.bars_ = [
            ax.bar(position - 0.2, self.before, 0.38, color=GREY),
            ax.bar(position + 0.2, self.after, 0.38, color="C0"),
        ]
        label_levels(ax, self.levels)
        ax.set_ylabel("Share of people")
        show_percent(ax.yaxis)
        add_legend(ax, self.bars_, ["Before response", "After response"])


class OffersDisplay(Display):
    """The chance of treatment at each level: the mean, and each common menu with its share.

    Of the people with other offers, up to 60 are drawn one by one. With several movable columns,
    each line runs along the last.

    Parameters
    ----------
    offers : array-like of shape (n_samples, n_levels)
        Each person's offers.
    levels : array-like of shape (n_levels,), default=None
        The names of the levels. None numbers them from 0.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The mean offers.
    shares_ : ndarray of shape (n_menus,)
        The share of people who get each of the common menus.
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from skstrategic.plotting import OffersDisplay
    >>> display = OffersDisplay([[0, 0.2, 1], [0, 0.6, 1]], ["low", "mid", "high"]).plot()
    >>> display.line_.get_ydata().tolist()
    [0.0, 0.4, 1.0]
    """

    def __init__(self, offers: Any, levels: Any = None) -> None:
        self.offers = np.asarray(offers, dtype=float)
        self.levels = list(range(self.offers.shape[-1]) if levels is None else levels)
        if self.offers.shape[1:] != (len(self.levels),) or not self.offers.size:
            raise ValueError(
                f"offers has shape {self.offers.shape}. Give a row for each person and a column "
                f"for each of the {len(self.levels)} levels."
            )

    @classmethod
    def from_estimator(
        cls,
        policy: Any,
        X: Any,
        *,
        manipulable: Columns | None = None,
        levels: Any = None,
        cutpoints: Any = None,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw what a policy offers to these people.

        Parameters
        ----------
        policy : estimator
            Anything with ``predict_proba``.
        X : array-like or DataFrame of shape (n_samples, n_features)
            The people.
        manipulable : str, int or list of them, default=None
            The movable column, as in :func:`skstrategic.offers`. A fitted learner knows it.
        levels : array-like, default=None
            Its levels in order.
        cutpoints : array-like, default=None
            Its band edges, if it is a score.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        OffersDisplay
            The drawn display.
        """
        answer = ask_policy(policy, X, manipulable, levels, cutpoints)
        return cls(answer.offers.T, answer.movable.levels.labels).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        menus, own, counts = np.unique(self.offers, False, True, True, axis=0)
        common = np.argsort(-counts, kind="stable")[:_MOST_NAMED]
        common = common[counts[common] >= _LEAST_SHARE * len(own)]
        self.shares_, rest = counts[common] / len(own), self.offers[~np.isin(own.ravel(), common)]
        lines = [
            ax.plot(*self._broken(m), linewidth=1 + 7 * s, alpha=0.7)[0]
            for m, s in zip(menus[common], self.shares_)
        ]
        names = [f"{share:.0%} of people" for share in self.shares_]
        if len(rest):
            some = rest[:: -(-len(rest) // _N_PEOPLE)]
            lines += ax.plot(
                *self._broken(some.T), color="0.45", alpha=0.2, linewidth=0.8, zorder=1
            )[:1]
            names.append(f"The other {len(rest) / len(own):.0%}")
        (self.line_,) = ax.plot(
            *self._broken(self.offers.mean(axis=0)), "o--", color=INK, linewidth=1.5
        )
        label_levels(ax, self.levels)
        ax.set(ylabel="Chance of treatment", ylim=(-0.03, 1.03))
        show_percent(ax.yaxis)
        add_legend(ax, [*lines, self.line_], [*names, "Mean"])

    def _broken(self, offers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Break a line wherever a column other than the last changes its level."""
        others = np.array([str(level).rpartition(JOIN)[0] for level in self.levels])
        gaps, x = np.flatnonzero(others[1:] != others[:-1]) + 1, np.arange(len(others), dtype=float)
        return np.insert(x, gaps, np.nan), np.insert(offers, gaps, np.nan, axis=0)
