"""Fit the chosen policy class to a table of rewards."""

from dataclasses import dataclass, field

import numpy as np

from .._core.constraints import Constraints
from .._core.sample import People
from .._core.variables import Variable
from .._policies.menus import MenuPolicy
from .._policies.network import NetworkPolicy
from .._policies.readable import ReadablePolicy, Scorecard, Tree
from .._typing import Array
from .scorecard import fit_scorecard
from .splits import candidate_splits
from .tree import fit_tree

_CLASSES = {"network": NetworkPolicy, "scorecard": Scorecard, "tree": Tree}
_SEGMENTS = {"scorecard": 10, "tree": 16}  # that fit on a page
_WORTH_A_LINE = 4e-4  # of the stake, that each split, band or leaf must gain
# Of the stake, that new borders between menus must gain. People must learn a printed policy anew.
_HURDLE, _READABLE_HURDLE = 0.002, 0.01


@dataclass(frozen=True)
class Form:
    """The user's ``policy_class``, and for one that people read, its size and its columns."""

    name: str = "network"
    max_segments: int | None = None
    variables: list[Variable] = field(default_factory=list)

    @property
    def readable(self) -> bool:
        """Whether it fits on a page."""
        return self.name in _SEGMENTS

    @property
    def hurdle(self) -> float:
        """The share of the stake that a new shape must gain."""
        return _READABLE_HURDLE if self.readable else _HURDLE

    def includes(self, policy: MenuPolicy) -> bool:
        """Tell whether a policy is of this class."""
        return isinstance(policy, _CLASSES[self.name])

    def fit(
        self, people: People, rewards: Array, menus: Array, constraints: Constraints, stake: float
    ) -> ReadablePolicy:
        """Fit a scorecard or a tree to ``rewards`` of shape (n_menus, n)."""
        by_person = np.ascontiguousarray((rewards - rewards.mean(axis=0)).T, np.float32)
        candidates = candidate_splits(self.variables, people, by_person)
        fit = fit_tree if self.name == "tree" else fit_scorecard
        most = self.max_segments or _SEGMENTS[self.name]
        return fit(candidates, by_person, menus, constraints, most, _WORTH_A_LINE * stake)

    def imitation(self, people: People, policy: MenuPolicy) -> ReadablePolicy:
        """Find the page whose offers are nearest to a policy's."""
        distances = np.abs(policy.menus[..., None] - policy.menus[:, None]).max(axis=0)
        rewards = -distances[:, policy.picks(people)]
        return self.fit(people, rewards, policy.menus, policy.constraints, 1.0)
