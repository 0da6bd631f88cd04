"""What a log has tried, and so what it can speak for."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from .. import autodiff as ad
from .._core.problem import Problem
from .._core.sample import Sample
from .._numerics.arrays import clip_features
from .._numerics.network import Layers, forward, new_network, train
from .._numerics.optimizers import linear_decay
from .._typing import Array, Traced

RARE = 0.02  # an arm offered less often than this to people like these counts as untried
_FEWEST_OUTCOMES = 5


@dataclass(frozen=True)
class Overlap:
    """The offers that people with given features usually got, and the arms that went untried.

    ``layers`` is None once a whole round has been randomised, which speaks for everyone.
    """

    layers: Layers | None
    needs_untreated: bool = True
    has_outcomes: bool = True

    def usual(self, features: Array) -> Array:
        """Predict the mean logged offer at each level; shape (K, n)."""
        assert self.layers is not None
        return expit(forward(self.layers, clip_features(features)))

    def untried(self, features: Array, n_levels: int) -> Array:
        """Mark where nobody went untreated, and where nobody was treated; shape (2, K, n)."""
        if self.layers is None or not self.has_outcomes:
            return np.full((2, n_levels, features.shape[1]), not self.has_outcomes)
        usual = self.usual(features)
        return np.array([self.needs_untreated & (usual > 1 - RARE), usual < RARE])


def fit_overlap(rows: Sample, problem: Problem, rng: np.random.Generator) -> Overlap:
    """Find where the rows with outcomes let us compare the treated with the untreated."""
    rows = rows[:50_000]
    eligible, untreated_known = problem.constraints.eligible(rows), problem.baseline_known
    rows = rows[eligible] if eligible.any() else rows
    observed = rows.observed | (untreated_known & ~rows.treatment)
    arms = [rows.treatment] if untreated_known else [rows.treatment, ~rows.treatment]
    has_outcomes = all(
        rows.count(observed & arm) >= min(_FEWEST_OUTCOMES, rows.count(arm)) for arm in arms
    )
    if has_outcomes and _has_randomised_round(rows[observed], untreated_known):
        return Overlap(None)
    layers = fit_usual_offers(rows[observed] if has_outcomes else rows, rng)
    return Overlap(layers, not untreated_known, has_outcomes)


def fit_usual_offers(rows: Sample, rng: np.random.Generator) -> Layers:
    """Regress the logged offers on the features, by their cross-entropy."""

    def objective(scores: Traced, batch: Array) -> Traced:
        offers, usual = rows.offers[:, batch], 1e-6 + (1 - 2e-6) * ad.sigmoid(scores)
        return (offers * ad.log(usual) + (1 - offers) * ad.log(1 - usual)).sum(axis=0)

    layers = new_network([len(rows.features), 32, rows.n_levels], rng)
    return train(
        layers, objective, clip_features(rows.features), rows.weight, linear_decay(0.05, 300), rng
    )


def _has_randomised_round(rows: Sample, untreated_known: bool) -> bool:
    uncertain = ((rows.offers > RARE) & (untreated_known | (rows.offers < 1 - RARE))).mean(axis=0)
    sizes = np.bincount(rows.round, rows.weight)
    randomised = np.bincount(rows.round, uncertain * rows.weight) > 0.75 * sizes
    return bool(sizes[randomised].sum() >= min(100, 0.99 * rows.count()))
