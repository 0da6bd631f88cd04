"""A policy as it is published: within its cap, and with the lottery that it asks for."""

from dataclasses import dataclass

from .._core.constraints import Constraints
from .._core.interfaces import Policy
from .._core.sample import People
from .._typing import Array
from .lottery import Lottery
from .menus import MenuPolicy


@dataclass(frozen=True)
class PublishedPolicy:
    """``scale`` lowers every offer of the ``core``, to meet a cap on the share treated.

    ``pilot_share`` is how many of the random offers in a pilot the cap leaves room for.
    """

    core: Policy
    lottery: Lottery | None = None
    scale: float = 1.0
    pilot_share: float = 1.0

    @property
    def constraints(self) -> Constraints:
        """What the offers obey."""
        return self.core.constraints

    def offers(self, people: People) -> Array:
        """Give each person's offers; shape (K, n)."""
        return self.scale * self.core.offers(people)

    def drawn_offers(self, people: People, lots: Array) -> Array:
        """Give the offers after the lottery, given each person's lot from 0 to 1."""
        if self.lottery is None:
            return self.offers(people)
        return self.lottery.applied(self.offers(people), self.picks(people), lots)

    def picks(self, people: People) -> Array:
        """Number each person's menu; every policy with a lottery has menus."""
        assert isinstance(self.core, MenuPolicy)
        return self.core.picks(people)
