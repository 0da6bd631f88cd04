"""The user's handle on the default behaviour model."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from .._core.grid import Grid
from .._typing import Array


class ChoiceMixture(BaseEstimator):
    """The default behaviour model: people weigh each offer against the cost of moving.

    Each person has an unseen starting level, which depends on their fixed features, and an
    unseen cost type; some never react. Pass it as ``behavior_model`` to state what you know.

    Parameters
    ----------
    cost : array-like of shape (n_levels, n_levels), default=None
        What it costs everyone to move from the row's level to the column's, in units of the
        probability of being treated. With several movable columns, it may also be a list of a
        matrix for each, whose costs add up. None learns the costs, and how they differ by person.
    sharpness : float, default=None
        How reliably people pick their best level: the factor on utilities in a softmax.
        ``np.inf`` is a best response, under which people who would gain nothing stay put. None
        learns it.

    Attributes
    ----------
    cost_ : ndarray of shape (n_levels, n_levels)
        The cost of each move for the middle type. Set on a learner's ``behavior_model_``.
    column_costs_ : list of ndarray
        The same for each movable column alone, among its own levels.
    sharpness_ : float
        The stated sharpness, or the fitted one, which is at most 240.
    never_react_ : float
        The share of people with average features who never move.
    one_step_ : float
        The share who look only one level ahead.
    step_failure_ : float
        The chance that a step towards another level fails.
    lag_ : float
        The share who have not heard of a policy by the end of its first round.
    corrected_ : bool
        Whether held-out rows called for a neural network on top of the mixture.

    Examples
    --------
    >>> import numpy as np
    >>> from skstrategic import StrategicPolicyLearner
    >>> from skstrategic.behavior import ChoiceMixture
    >>> steps = np.abs(np.arange(5) - np.arange(5)[:, None])
    >>> learner = StrategicPolicyLearner(behavior_model=ChoiceMixture(0.1 * steps, np.inf))
    """

    _predict: Callable[[Any, Any], Array] | None = None

    def __init__(self, cost: Any = None, sharpness: float | None = None) -> None:
        self.cost = cost
        self.sharpness = sharpness

    def predict_proba(self, X: Any, offers: Any) -> Array:
        """Predict which level people will report; for a learner's ``behavior_model_``.

        Parameters
        ----------
        X : array-like or dataframe of shape (n_samples, n_features)
            People, with the columns that the learner saw.
        offers : array-like of shape (n_samples, n_levels)
            What they are offered.

        Returns
        -------
        ndarray of shape (n_samples, n_levels)
            The probability of each level.
        """
        if self._predict is None:
            raise NotFittedError("Only a fitted learner's behavior_model_ can predict.")
        return self._predict(X, offers)

    def __str__(self) -> str:
        if not hasattr(self, "cost_"):
            return repr(self)
        frames = (pd.DataFrame(cost).round(2) for cost in self.column_costs_)
        costs = "\n".join(str(frame.rename_axis(index="from", columns="to")) for frame in frames)
        return (
            f"ChoiceMixture: {self.never_react_:.0%} never react, and the rest choose with a "
            f"sharpness of {self.sharpness_:.0f}. {self.one_step_:.0%} look one step ahead, "
            f"{self.step_failure_:.0%} of steps fail, and {self.lag_:.0%} hear late. The costs:\n"
            f"{costs}"
        )

    def _known_cost(self, grid: Grid) -> Array | None:
        if self.cost is None:
            return None
        parts = list(self.cost) if np.iterable(self.cost) else []
        if len(parts) != grid.n_columns or any(np.ndim(part) != 2 for part in parts):
            return _checked(self.cost, len(grid))
        each = zip(parts, grid.shape, grid.coordinates)
        return np.sum([_checked(part, size)[np.ix_(at, at)] for part, size, at in each], axis=0)


def _checked(stated: Any, n_levels: int) -> Array:
    cost = np.asarray(stated, dtype=float)
    if cost.shape != (n_levels, n_levels) or not (cost >= 0).all() or np.diag(cost).any():
        raise ValueError(
            f"ChoiceMixture's cost must be a {n_levels} by {n_levels} matrix, zero on the "
            f"diagonal and nowhere negative; got {cost.tolist()}."
        )
    return np.minimum(cost, 1e3)  # as good as infinite, and safe to multiply
