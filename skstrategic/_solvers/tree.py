"""Find a small tree whose leaves' menus earn most.

A greedy tree misses splits that pay only together. So a deep one is grown, pruned exactly, and
then each split is chosen again given its subtrees (Carreira-Perpinan and Tavallali, 2018).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._core.constraints import Constraints
from .._policies.readable import Path, Tree
from .._typing import Array
from .splits import LEAST_SHARE, Candidates

_DEEPEST = 6  # conditions that a reader must follow to a leaf
_PASSES, _REFINEMENTS = 2, 2  # more seldom change anything


class _Node(NamedTuple):
    split: int
    yes: "_Node | int"  # a leaf is the number of its menu
    no: "_Node | int"


def fit_tree(
    candidates: Candidates,
    rewards: Array,
    menus: Array,
    constraints: Constraints,
    most_leaves: int,
    least_gain: float,
) -> Tree:
    """Maximise the mean of ``rewards``, (n, n_menus), less ``least_gain`` for each leaf."""
    search = _Search(candidates, rewards, menus.mean(axis=0), least_gain * len(rewards))
    everyone = np.arange(len(rewards))
    found = []
    for by_value in (True, False):
        root: _Node | int = 0
        for _ in range(_PASSES):
            options = search.pruned(search.grown(root, everyone, by_value), everyone, most_leaves)
            root = options[max(options, key=lambda k: options[k][0] - search.toll * k)][1]
            for _ in range(_REFINEMENTS):
                root = search.refined(root, everyone)
            found.append((search.worth(root, everyone), root))
    paths, picks = zip(*_leaves(max(found, key=lambda pair: pair[0])[1]))
    used = list(dict.fromkeys(split for path in paths for split, _ in path))
    renumbered = [tuple((used.index(split), side) for split, side in path) for path in paths]
    tree = Tree(constraints, menus, [candidates.splits[i] for i in used], renumbered)
    return tree.with_menus(menus[:, [0, *picks]])


@dataclass(frozen=True)
class _Search:
    """``heights`` are the menus' mean offers, which must not go against a variable's direction.

    Each leaf costs a ``toll``.
    """

    candidates: Candidates
    rewards: Array
    heights: Array
    toll: float

    def grown(self, node: _Node | int, rows: Array, by_value: bool, depth: int = 0) -> _Node | int:
        """Split every leaf, by what that earns or else by how unlike it leaves the two sides."""
        if not isinstance(node, _Node):
            if depth >= _DEEPEST or (split := self._best_split(rows, by_value)) is None:
                return node
            node = _Node(split, 0, 0)
        sides = self._sides(node, rows)
        return _Node(node.split, *(self.grown(*side, by_value, depth + 1) for side in sides))

    def pruned(
        self, node: _Node | int, rows: Array, most: int
    ) -> dict[int, tuple[float, _Node | int]]:
        """Give the best subtree with each number of leaves, and its total reward."""
        totals = self.rewards[rows].sum(axis=0)
        best: dict[int, tuple[float, _Node | int]] = {1: (totals.max(), int(totals.argmax()))}
        if isinstance(node, _Node):
            yes, no = (self.pruned(*side, most - 1) for side in self._sides(node, rows))
            for size, a, b in ((i + j, yes[i], no[j]) for i in yes for j in no if i + j <= most):
                if size not in best or a[0] + b[0] > best[size][0]:
                    best[size] = a[0] + b[0], _Node(node.split, a[1], b[1])
        return best

    def refined(self, node: _Node | int, rows: Array) -> _Node | int:
        """Choose each split again, to send people to the subtree in which they earn more.

        A subtree takes its parent's place if it does as well alone.
        """
        if not isinstance(node, _Node):
            return int(self.rewards[rows].sum(axis=0).argmax())
        holds, picks = self.candidates.holds[rows], [self._picks(each, rows) for each in node[1:]]
        edge = self.rewards[rows, picks[0]] - self.rewards[rows, picks[1]]
        rise = self.heights[picks[0]].mean() - self.heights[picks[1]].mean()
        gains = np.array([edge @ holds, edge.sum() - edge @ holds])
        allowed = self._large(holds) & (np.outer([rise, -rise], self.candidates.directions) <= 0)
        swapped, split = np.unravel_index(np.where(allowed, gains, -np.inf).argmax(), gains.shape)
        node = _Node(int(split), *node[1:][:: -1 if swapped else 1])
        options = [node.yes, node.no, node][: 2 + allowed.any()]
        if (best := max(options, key=lambda each: self.worth(each, rows))) is not node:
            return self.refined(best, rows)
        return _Node(node.split, *(self.refined(*side) for side in self._sides(node, rows)))

    def worth(self, node: _Node | int, rows: Array) -> float:
        """Add up what these people earn under a subtree, less its tolls."""
        earned = self.rewards[rows, self._picks(node, rows)].sum()
        return float(earned - self.toll * len(_leaves(node)))

    def _picks(self, node: _Node | int, rows: Array) -> Array:
        if not isinstance(node, _Node):
            return np.full(len(rows), node)
        holds = self.candidates.holds[rows, node.split] > 0
        return np.where(holds, self._picks(node.yes, rows), self._picks(node.no, rows))

    def _sides(self, node: _Node, rows: Array) -> list[tuple[_Node | int, Array]]:
        holds = self.candidates.holds[rows, node.split] > 0
        return [(node.yes, rows[holds]), (node.no, rows[~holds])]

    def _large(self, holds: Array) -> Array:
        sizes = holds.sum(axis=0)
        return np.minimum(sizes, len(holds) - sizes) > LEAST_SHARE * len(self.rewards)

    def _best_split(self, rows: Array, by_value: bool) -> int | None:
        holds, rewards = self.candidates.holds[rows], self.rewards[rows]
        yes = holds.T @ rewards
        no, sizes = rewards.sum(axis=0) - yes, holds.sum(axis=0)[:, None]
        rise = self.heights[yes.argmax(axis=1)] - self.heights[no.argmax(axis=1)]
        allowed = self._large(holds) & (rise * self.candidates.directions <= 0)
        if not allowed.any() or not np.ptp(rewards.argmax(axis=1)):
            return None
        gains = yes.max(axis=1) + no.max(axis=1)
        if not by_value or gains[allowed].max() <= rewards.sum(axis=0).max():
            gains = (yes**2 / (sizes + 1) + no**2 / (len(rows) - sizes + 1)).sum(axis=1)
        return int(np.where(allowed, gains, -np.inf).argmax())


def _leaves(node: _Node | int, path: Path = ()) -> list[tuple[Path, int]]:
    if not isinstance(node, _Node):
        return [(path, node)]
    sides = (node.yes, True), (node.no, False)
    return [leaf for child, side in sides for leaf in _leaves(child, (*path, (node.split, side)))]
