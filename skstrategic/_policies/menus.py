"""Policies that sort people into a few segments, each with its menu of offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

from .._core.constraints import Constraints
from .._core.sample import People
from .._typing import Array

MOST_MENUS = 40


@dataclass(frozen=True)
class MenuPolicy(ABC):
    """Picks for each person a column of ``menus``, which obey the constraints."""

    constraints: Constraints
    menus: Array  # (K, n_menus); the first offers nothing

    @abstractmethod
    def picks(self, people: People) -> Array:
        """Number each person's menu."""

    @abstractmethod
    def rationed(self, amount: float) -> Self:
        """Make offers to fewer people, from as many at 0 to nobody at 1, but none lower."""

    def offers(self, people: People) -> Array:
        """Give each person's offers; shape (K, n)."""
        return self.menus.take(self.picks(people), axis=1)

    def with_menus(self, menus: Array) -> Self:
        """Keep the segments, and give them other offers."""
        return replace(self, menus=menus)
