"""Where people start, where a move takes them and what it costs."""

from typing import Any

import numpy as np
import pandas as pd

from .._core.params import check_number


class Ladder:
    """The S rungs on which people start and the K levels that a policy tells apart.

    Without cutpoints the rungs are the levels, and a position is a rung's index. With cutpoints
    a position is a score, and the levels are its bands.
    """

    def __init__(
        self, rungs: Any, cutpoints: Any, max_score: float | None, cost: Any, cost_down: Any
    ) -> None:
        self.rungs = np.asarray(rungs)
        if self.rungs.ndim != 1 or not 2 <= len(pd.unique(self.rungs)) == len(self.rungs):
            raise ValueError(f"levels={rungs!r} must list two or more distinct levels.")
        self.banded = cutpoints is not None
        self.floors = np.arange(len(self.rungs), dtype=float)
        self.edges = self.floors[1:]
        if self.banded:
            self.floors, self.edges = _check_scores(self.rungs, cutpoints)
        self.widths = self._widths(max_score)
        self.n_levels = len(self.edges) + 1
        self.labels = np.arange(self.n_levels) if self.banded else self.rungs
        self.home = self.level_of(self.floors)
        self.bottoms = np.r_[self.floors[0], self.edges]
        # A continuous band has no highest score, so those who move down stop just under its end.
        highest = np.flatnonzero(np.diff(self.home, append=self.n_levels))
        self.tops = (self.floors + 0.999 * self.widths)[highest]
        self.cost, self.cost_down = _check_cost(cost, cost_down, self.n_levels)

    def level_of(self, position: np.ndarray) -> np.ndarray:
        """Level codes; a score on an edge belongs to the band above."""
        return np.searchsorted(self.edges, position, side="right")

    def destinations(self, position: np.ndarray) -> np.ndarray:
        """The nearest position within each level; shape (n, K)."""
        nearest = np.clip(position[:, None], self.bottoms, self.tops)
        nearest[np.arange(len(position)), self.level_of(position)] = position
        return nearest

    def costs(self, position: np.ndarray) -> np.ndarray:
        """The typical cost of reaching each level; shape (n, K)."""
        if self.cost.ndim:
            return self.cost[self.level_of(position)]
        step = self.destinations(position) - position[:, None]
        return np.where(step > 0, self.cost * step, -self.cost_down * step)

    def report(self, position: np.ndarray) -> np.ndarray:
        """What the movable column shows for each position."""
        return position if self.banded else self.rungs[position.astype(int)]

    def _widths(self, max_score: float | None) -> np.ndarray:
        if max_score is None:
            return np.zeros_like(self.floors)
        if not self.banded or not self.floors[-1] < max_score < np.inf:
            raise ValueError(
                f"max_score={max_score!r} needs cutpoints and must be above the last level. "
                "Leave it as None unless the score is continuous."
            )
        return np.diff(self.floors, append=max_score)


def _check_scores(rungs: np.ndarray, cutpoints: Any) -> tuple[np.ndarray, np.ndarray]:
    if rungs.dtype.kind not in "iuf" or not np.all(rungs[1:] > rungs[:-1]):
        raise ValueError(f"With cutpoints, levels={rungs.tolist()} must be increasing numbers.")
    edges = np.asarray(cutpoints, dtype=float)
    listed = edges.ndim == 1 and edges.size > 0 and np.isin(edges, rungs[1:]).all()
    if not listed or np.any(np.diff(edges) <= 0):
        raise ValueError(
            f"cutpoints={edges.tolist()} must increase, and each must be one of the levels after "
            "the first: the lowest score of its band."
        )
    return rungs.astype(float), edges


def _check_cost(cost: Any, cost_down: Any, n_levels: int) -> tuple[np.ndarray, float]:
    if np.ndim(cost) == 0:
        cost_down = cost if cost_down is None else cost_down
        check_number("cost", cost, 0)
        check_number("cost_down", cost_down, 0)
        return np.asarray(cost, dtype=float), cost_down
    matrix = np.array(cost, dtype=float)
    if matrix.shape != (n_levels, n_levels):
        raise ValueError(
            f"cost has shape {matrix.shape}. Pass a number, or a ({n_levels}, {n_levels}) matrix "
            "of start by destination."
        )
    if not np.all(matrix >= 0) or np.diag(matrix).any():
        raise ValueError(f"cost={matrix.tolist()} must be non-negative, with 0 on the diagonal.")
    if cost_down is not None:
        raise ValueError(
            f"cost_down={cost_down!r} cannot go with a cost matrix. Put it below the diagonal."
        )
    return matrix, 0.0
