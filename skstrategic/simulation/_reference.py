"""True values, summed over a fixed crowd."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._core.params import check_option
from ._choice import Chooser, Traits
from ._lattice import Lattice


@dataclass(frozen=True, eq=False)
class Summary:
    """What a policy truly achieves once people have responded.

    Attributes
    ----------
    value : float
        The mean gain per person, or the mean outcome under ``objective="outcome"``.
    share_treated : float
        The share of people treated.
    share_up, share_down : float
        The shares who report a later or an earlier level than the one they started at.
    level_mix, starting_mix : pandas.Series
        The share of people at each level, after and before responding.

    Examples
    --------
    >>> from skstrategic.simulation import make_coupon
    >>> round(make_coupon().summary([0, 1]).share_up, 3)
    0.25
    """

    value: float
    share_treated: float
    share_up: float
    share_down: float
    level_mix: pd.Series
    starting_mix: pd.Series


@dataclass(frozen=True, eq=False)
class Reference:
    """A crowd of n people, each spread over the S rungs on which they might start."""

    lattice: Lattice
    chooser: Chooser
    X: pd.DataFrame
    traits: Traits
    start: np.ndarray  # (S, n) probabilities
    guess: np.ndarray  # (S, n): the same, as far as the features tell
    effect: np.ndarray  # (K, S, n), by destination and start
    untreated: np.ndarray  # (K, S, n)

    @property
    def costs(self) -> np.ndarray:
        """The typical cost from each rung to each level; shape (S, K)."""
        return self.lattice.costs(self.lattice.centres)

    def respond(self, offers: np.ndarray, traits: Traits) -> np.ndarray:
        """Probability of each destination from each rung; shape (K, S, len(offers))."""
        return self.chooser.choose_from_every_rung(offers, self.costs, self.lattice.home, traits)

    def summary(self, offers: np.ndarray, objective: str) -> Summary:
        """The result of making these (n, K) offers to the crowd."""
        check_option("objective", objective, ("effect", "outcome"))
        share = self.respond(offers, self.traits) * (self.start / len(offers))
        treated = share * offers.T[:, None]
        value = np.vdot(treated, self.effect)
        if objective == "outcome":
            value += np.vdot(share, self.untreated)
        flow = share.sum(axis=2)
        step = np.arange(len(flow))[:, None] - self.lattice.home
        return Summary(
            value=float(value),
            share_treated=float(treated.sum()),
            share_up=float(flow[step > 0].sum()),
            share_down=float(flow[step < 0].sum()),
            level_mix=self._by_level(flow.sum(axis=1)),
            starting_mix=self._by_level(np.bincount(self.lattice.home, flow.sum(axis=0))),
        )

    def cutoff_offers(self) -> np.ndarray:
        """Treat at each level where those who start there gain on average; shape (n, K)."""
        home = self.lattice.home
        unmoved = self.effect[home, np.arange(len(home))]
        return (self._level_means(unmoved, self.guess) > 0).T.astype(float)

    def cost_matrix(self) -> np.ndarray:
        """The median person's costs, averaged over the rungs of each level; shape (K, K)."""
        means = self._level_means(self.costs, self.start.mean(axis=1, keepdims=True))
        return means * self.chooser.cost_factor(0.5)

    def _level_means(self, by_rung: np.ndarray, weight: np.ndarray) -> np.ndarray:
        weight = weight + 1e-12  # a level at which nobody starts still has a mean
        within = [self.lattice.home == level for level in range(self.lattice.n_levels)]
        return np.array([(by_rung[at] * weight[at]).sum(0) / weight[at].sum(0) for at in within])

    def _by_level(self, shares: np.ndarray) -> pd.Series:
        return pd.Series(shares, index=pd.Index(self.lattice.labels, name="level"), name="share")
