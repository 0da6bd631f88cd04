"""Policies that fit on a page. They read the user's own columns, in the user's own units."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.sparse.csgraph import shortest_path

from .._core.sample import People
from .._core.variables import Split, Variable
from .._typing import Array
from .menus import MenuPolicy

_DECIMALS = 2  # offers are whole percentages
ROUNDING = 10.0**-_DECIMALS

Path = tuple[tuple[int, bool], ...]  # positions in ``splits``, and whether each must hold


@dataclass(frozen=True)
class ReadablePolicy(MenuPolicy):
    """Sorts people by some ``splits``. Segments are numbered from 1, and each has its own menu."""

    splits: list[Split]

    @property
    def variables(self) -> list[Variable]:
        """The columns that matter, each once."""
        return list(dict.fromkeys(split.variable for split in self.splits))

    def holds(self, people: People) -> Array:
        """Tell whether each split holds for each person; shape (n_splits, n)."""
        values = {variable: people.records.values(variable) for variable in self.variables}
        answers = [split.holds(values[split.variable]) for split in self.splits]
        return np.reshape(answers, (len(answers), len(people))).astype(bool)

    def probes(self, variable: Variable) -> Array:
        """List in order one value from each range that the splits tell apart, and last NaN."""
        edges = {s.edge for s in self.splits if s.variable == variable and s.edge is not None}
        known = range(len(variable.labels)) if variable.labels else [-np.inf, *sorted(edges)]
        return np.array([*known, np.nan])

    def with_menus(self, menus: Array) -> Self:
        """Round the menus, and bring them into the order that monotonic variables ask for.

        Maxima, minima and means of menus that obey the constraints obey them too.
        """
        below = np.isfinite(shortest_path(self._steps_up(), unweighted=True))
        own = menus[:, 1:]
        least = np.where(below, own[:, :, None], 0).max(axis=1)
        most = np.where(below, own[:, None], 1).min(axis=2)
        own = most if self.constraints.binary else ((least + most) / 2).round(_DECIMALS)
        return replace(self, menus=np.hstack([0 * own[:, :1], own]))

    def rationed(self, amount: float) -> Self:
        """Close the segments with the fewest offers first, but only past an amount of a half."""
        sizes = self.menus.sum(axis=0)
        return replace(self, menus=self.menus * (sizes > (2 * amount - 1) * sizes.max()))

    @abstractmethod
    def _steps_up(self) -> Array:
        """Mark the pairs of segments of which the second must offer no less than the first."""


@dataclass(frozen=True)
class Scorecard(ReadablePolicy):
    """Adds ``points`` for each split that holds. Bands of the total start at the ``cuts``."""

    points: Array
    cuts: Array

    def picks(self, people: People) -> Array:
        """Number each person's band."""
        return 1 + np.searchsorted(self.cuts, self.points @ self.holds(people), side="right")

    def points_at(self, variable: Variable, values: Array) -> Array:
        """Add up the points that these values of one variable earn."""
        pairs = zip(self.splits, self.points)
        own = (
            points * split.holds(values) for split, points in pairs if split.variable == variable
        )
        return sum(own, np.zeros(len(values), int))

    def _steps_up(self) -> Array:
        return np.eye(len(self.cuts) + 1, k=1) * any(v.direction for v in self.variables)


@dataclass(frozen=True)
class Tree(ReadablePolicy):
    """Has a leaf at the end of each of ``paths``."""

    paths: list[Path]

    def picks(self, people: People) -> Array:
        """Number each person's leaf."""
        holds, picks = self.holds(people), np.zeros(len(people), int)
        for leaf, path in reversed(list(enumerate(self.paths, start=1))):
            picks[_follows(path, holds, len(people))] = leaf
        return picks

    def reach(self, variable: Variable) -> Array:
        """Mark which of a variable's ``probes`` each leaf takes; shape (n_leaves, n_probes)."""
        probes = self.probes(variable)
        holds = {i: s.holds(probes) for i, s in enumerate(self.splits) if s.variable == variable}
        own = (tuple(step for step in path if step[0] in holds) for path in self.paths)
        return np.array([_follows(path, holds, len(probes)) for path in own])

    def _steps_up(self) -> Array:
        reach = {variable: self.reach(variable) for variable in self.variables}
        steps = np.zeros((len(self.paths),) * 2, bool)
        for variable in (each for each in reach if each.direction):
            known = reach[variable][:, :-1]
            rises = known @ np.triu(np.ones((known.shape[1],) * 2, bool), 1) @ known.T
            alike = np.all([r @ r.T for other, r in reach.items() if other != variable], axis=0)
            steps |= alike & (rises if variable.direction > 0 else rises.T)
        return steps


def _follows(path: Path, holds: Any, n: int) -> Array:
    return np.all([np.ones(n, bool), *(holds[split] == side for split, side in path)], axis=0)
