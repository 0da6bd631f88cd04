"""The ladders of one or more movable columns together."""

from typing import Any

import numpy as np

from .._core.grid import Grid
from .._io.levels import Levels
from .._io.movable import combined
from ._ladder import Ladder


class Lattice:
    """S rungs and K levels, each a combination of the ``ladders``' own, whose costs add up.

    A position has a last axis with an entry for each ladder.
    """

    def __init__(self, ladders: dict[str, Ladder]) -> None:
        self.names, self.ladders = list(ladders), list(ladders.values())
        self.grid = Grid(tuple(ladder.n_levels for ladder in self.ladders))
        rungs = Grid(tuple(len(ladder.rungs) for ladder in self.ladders)).coordinates
        self.floors = np.stack([each.floors[at] for each, at in zip(self.ladders, rungs)], axis=-1)
        self.widths = np.stack([each.widths[at] for each, at in zip(self.ladders, rungs)], axis=-1)
        self.centres, self.home = self.floors + self.widths / 2, self.level_of(self.floors)
        self.n_levels, self.labels = len(self.grid), self.ladders[0].labels
        if len(ladders) > 1:
            self.labels = combined([Levels(ladder.labels) for ladder in self.ladders]).labels

    @property
    def settings(self) -> dict[str, Any]:
        """The columns, as ``offers`` and ``make_log`` want them described."""
        lists: dict[str, list[Any]] = {
            "manipulable": self.names,
            "levels": [None if each.banded else each.labels.tolist() for each in self.ladders],
            "cutpoints": [each.edges.tolist() if each.banded else None for each in self.ladders],
        }
        return lists if len(self.names) > 1 else {name: own for name, (own,) in lists.items()}

    def level_of(self, position: np.ndarray) -> np.ndarray:
        """Level codes."""
        each = (ladder.level_of(at) for ladder, at in zip(self.ladders, position.T))
        return np.ravel_multi_index(tuple(each), self.grid.shape)

    def destinations(self, position: np.ndarray) -> np.ndarray:
        """The nearest position within each level; shape (n, K, D)."""
        each = zip(self.ladders, position.T, self.grid.coordinates)
        return np.stack([ladder.destinations(at)[:, level] for ladder, at, level in each], axis=-1)

    def costs(self, position: np.ndarray) -> np.ndarray:
        """The typical cost of reaching each level; shape (n, K)."""
        each = zip(self.ladders, position.T, self.grid.coordinates)
        return np.sum([ladder.costs(at)[:, level] for ladder, at, level in each], axis=0)

    def report(self, position: np.ndarray) -> dict[str, np.ndarray]:
        """What each movable column shows."""
        return {
            name: each.report(at) for name, each, at in zip(self.names, self.ladders, position.T)
        }

    def check_policy(self, policy: Any) -> None:
        """Refuse a fitted policy whose offers would come in other levels or another order."""
        ours = self.labels.tolist(), [each.edges.tolist() for each in self.ladders if each.banded]
        columns = policy._schema.movable.columns
        edges = [column.cutpoints.tolist() for column in columns if hasattr(column, "cutpoints")]
        if (theirs := (policy.levels_.tolist(), edges)) != ours:
            raise ValueError(
                f"The policy has levels {theirs[0]} and cutpoints {theirs[1]}, but the population "
                f"has {ours[0]} and {ours[1]}. Fit it with the population's."
            )
