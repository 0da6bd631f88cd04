"""The parameters of the latent-class logit: their prior, and their likelihood."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import combinations, permutations

import numpy as np
from scipy import linalg
from sklearn.linear_model import Ridge
from sklearn.utils import gen_batches

from .. import autodiff as ad
from .._core.interfaces import LAPSE, SHARPEST
from .._core.sample import Sample
from .._numerics.arrays import clip_features, one_hot
from .._numerics.gaussian import Group, Posterior, Prior
from .._numerics.laplace import Quadratic, laplace
from .._typing import Array, Traced
from ._latent_class import LatentClassLogit

_NEVER = np.array([[14.0]])  # the log cost of a last type, who never react
_MOST_SLOPES = 600
_FEWEST_ROWS = 700  # for a rough first fit
_FEWEST_MOVERS = 20  # for a move to count as observed
_PINNED = 1e-3  # the prior spread of a parameter that the user has stated
_PER_PERSON = ("start", "start_slopes", "tilt")


@cache
def _types(n_levels: int) -> tuple[Array, Array, float]:
    """Give the types' normal quantiles, shapes that can bend their shares, and their gap."""
    grid = np.linspace(-2.4, 2.4, max(13, 200 // n_levels**2))[:, None]
    bends = np.hstack([grid**2 / 2, grid**3 / 3, np.sin(2 * grid), np.cos(2 * grid)])
    return grid, bends, float(grid[1, 0] - grid[0, 0])


@dataclass(frozen=True)
class Mixture:
    """A posterior over the logit's parameters, by Laplace's approximation."""

    base_cost: Array
    cost_terms: list[str]
    cost_design: Array
    directions: Array | None
    prior: Prior
    posterior: Posterior
    unobserved_moves: Array | bool = False

    @classmethod
    def untrained(cls, sample: Sample, cost: Array | None, sharpness: float | None) -> "Mixture":
        """Start from vague beliefs, or from a known cost matrix and sharpness."""
        n_levels, directions = sample.n_levels, _directions(sample)
        n_inputs = len(sample.features if directions is None else directions)
        groups = {
            "start": Group(n_levels, 2.0),
            "start_slopes": Group(n_levels * n_inputs, 0.3, adaptive=True),
            "tilt": Group(n_inputs, 0.1, adaptive=True),
            "types": Group(4, 0.1, adaptive=True),
            "skew": Group(1, 1.5),
            "never": Group(1, 2.0, -3.0),
            "never_tilt": Group(1, 1.0),
            "spread": Group(1, 1.0, np.log(0.3)),
            "sharpness": Group(1, 1.2, np.log(25)),
            "elevation": Group(1, 0.1, adaptive=True),
            "curvature": Group(1, 0.05, adaptive=True),
        }
        terms = _cost_terms(n_levels)
        groups |= {name: group for name, (_, group) in terms.items()}
        if cost is not None:
            pinned = dict.fromkeys([*terms, "tilt", "elevation", "curvature"], 0.0)
            pinned |= {"never": -15.0, "spread": -12.0}
            groups |= {name: Group(groups[name].size, _PINNED, at) for name, at in pinned.items()}
        if sharpness is not None:
            groups["sharpness"] = Group(
                1, _PINNED, -np.log(max(1 / sharpness - 1 / SHARPEST, 1e-9))
            )
        prior = Prior.of(groups)
        base = 1 - np.eye(n_levels) if cost is None else cost
        design = np.hstack([columns for columns, _ in terms.values()])
        return cls(base[..., None], list(terms), design, directions, prior, prior.without_data())

    def logit(self, features: Array) -> LatentClassLogit:
        """Describe these people at the likeliest parameters."""
        return self._logit(self._inputs(features), *self._split(self.posterior.mean))

    def typical(self) -> LatentClassLogit:
        """Describe one person with average features."""
        x = np.zeros((self.prior.groups["tilt"].size, 1))
        return self._logit(x, *self._split(self.posterior.mean))

    def draws(self, n_pairs: int, rng: np.random.Generator) -> list["Mixture"]:
        """Move the likeliest parameters to each of the posterior's draws."""
        thetas = self.posterior.draws(n_pairs, rng)
        return [replace(self, posterior=replace(self.posterior, mean=theta)) for theta in thetas]

    def transitions(self, sample: Sample) -> Array:
        """Give the probability of each start together with the logged report; shape (K, n)."""
        parts = [
            self.logit(part.features).transitions(part.offers)[:, part.level, np.arange(len(part))]
            for part in self._batches(sample)
        ]
        return np.concatenate(parts, axis=1)

    def log_likelihood(self, sample: Sample) -> float:
        """Sum the log-probabilities of the reported levels."""
        return float(np.log(self.transitions(sample).sum(axis=0) + LAPSE) @ sample.weight)

    def fit(self, sample: Sample, far: bool = False, slack: float = 1.0) -> "Mixture":
        """Learn from the rows; first roughly from a few, if the mode is expected to be ``far``."""
        few = len(sample) // 4
        start = self.fit(sample[:few], far, slack=3) if far and few >= _FEWEST_ROWS else self
        # Chance alone moves the log-likelihood by half the number of parameters.
        tolerance = slack * (0.1 + 0.015 * len(self.prior.mean))
        measure = partial(self._measure, sample)
        prior, posterior = laplace(
            measure, start.prior, start.posterior.mean, self._spreads, tolerance
        )
        return replace(self, prior=prior, posterior=posterior)

    def with_observed_moves(self, sample: Sample) -> "Mixture":
        """Mark the moves dearer than any that enough people were seen to make.

        The log bounds their cost from below only, which a normal posterior cannot express.
        """
        if self.prior.groups["cost"].spread == _PINNED:
            return self
        cost, movers = self.typical().cost, np.zeros(self.base_cost.size)
        for part in self._batches(sample[sample.incentivised]):
            movers += (self.logit(part.features).transitions(part.offers) @ part.weight).ravel()
        dearest_first = np.argsort(-cost.ravel())
        enough = np.cumsum(movers[dearest_first]) >= min(_FEWEST_MOVERS, movers.sum() / 2)
        dearest = cost.ravel()[dearest_first[enough.argmax()]]
        return replace(self, unobserved_moves=cost > 1.05 * dearest)

    def unsettled(self) -> "Mixture":
        """Keep what is known of where people start, and doubt what is known of their costs."""
        jump, root = 0.5 * Prior.of(self.prior.groups).variance, self.posterior.root
        for name in _PER_PERSON:
            jump[self.prior.slices[name]] = 0.02**2
        precision = linalg.inv(root @ root.T + np.diag(jump))
        prior = replace(self.prior, mean=self.posterior.mean, joint_precision=precision)
        # Sharp choices would trap each cost just past the last person who refused to pay it.
        blurred, at = self.posterior.mean.copy(), self.prior.slices["sharpness"]
        if self.prior.groups["sharpness"].spread != _PINNED:
            blurred[at] = np.minimum(blurred[at], 2.0)
        return replace(self, prior=prior, posterior=replace(self.posterior, mean=blurred))

    @property
    def _spreads(self) -> Array:
        """How far a step may take each parameter. Those of the start are well behaved."""
        spreads = [
            np.full(
                group.size,
                np.inf if name.startswith("start") else group.spread * (1 + 2 * group.adaptive),
            )
            for name, group in self.prior.groups.items()
        ]
        return np.concatenate(spreads)

    def _batches(self, sample: Sample) -> Iterator[Sample]:
        size = int(np.clip(100_000 // self.base_cost.size, 128, 1024))
        return (sample[rows] for rows in (gen_batches(len(sample), size) if len(sample) else []))

    def _inputs(self, features: Array) -> Array:
        return (
            clip_features(features)
            if self.directions is None
            else self.directions @ clip_features(features)
        )

    def _split(self, theta: Array) -> list[Array]:
        return [theta[part, None] for part in self.prior.slices.values()]

    def _logit(self, x: Array, *parts: Traced) -> LatentClassLogit:
        p, n_levels = dict(zip(self.prior.slices, parts)), len(self.base_cost)
        start = p["start"] + ad.project(ad.reshape(p["start_slopes"], (n_levels, len(x))), x)
        tilt = ad.project(ad.reshape(p["tilt"], (1, len(x))), x)
        log_cost = self.cost_design @ ad.concatenate(*(p[name] for name in self.cost_terms))
        grid, bends, gap = _types(n_levels)
        shares = ad.softmax(bends @ p["types"] - grid**2 / 2 + grid * tilt)
        never = ad.sigmoid(p["never"] + p["never_tilt"] * tilt)
        spread = ad.exp(ad.clip(p["spread"], None, 1.0))
        power = ad.sigmoid(p["skew"])  # of Box and Cox: 0 makes costs lognormal, 1 normal
        log_rates = ad.log(ad.clip(1 + power * spread * grid, 0.02, None)) / power
        # Choices stay blurred enough to fill the gaps between neighbouring types.
        own_blur = 1 / SHARPEST + ad.exp(-p["sharpness"])
        blur = own_blur + 0.1 * gap * spread * ad.exp(p["cost"])
        return LatentClassLogit(
            start=ad.softmax(start),
            shares=ad.concatenate(shares * (1 - never), never),
            cost=self.base_cost * ad.reshape(ad.exp(log_cost), (n_levels, n_levels)),
            rates=ad.exp(ad.concatenate(log_rates, _NEVER)),
            sharpness=1 / blur,
            own_sharpness=1 / own_blur,
            elevation=ad.exp(p["elevation"]),
            curvature=ad.exp(p["curvature"]),
            unobserved_moves=self.unobserved_moves,
        )

    def _measure(self, sample: Sample, theta: Array) -> Quadratic:
        """Sum the rows' scores; their outer products estimate the Fisher information."""
        value, gradient, information = 0.0, np.zeros(len(theta)), np.zeros((len(theta),) * 2)
        for part in self._batches(sample):
            log_likelihoods = partial(self._log_likelihoods, part)
            values, gradients = ad.value_and_row_grads(log_likelihoods, *self._split(theta))
            scores = np.concatenate(gradients, dtype=np.float32)
            scores += 1e-15  # rounds away denormal numbers, which are slow
            root = np.sqrt(part.weight, dtype=np.float32)
            scores *= root
            value += values @ part.weight
            gradient += scores @ root
            information += scores @ scores.T
        information[np.diag_indices(len(theta))] *= 1 + 2e-5  # outweighs float32 rounding
        return Quadratic(theta, value, gradient, information)

    def _log_likelihoods(self, sample: Sample, *parts: Traced) -> Traced:
        joint = self._logit(self._inputs(sample.features), *parts).transitions(sample.offers)
        reported = one_hot(sample.level, sample.n_levels)
        return ad.log(ad.inner(joint.sum(axis=0), reported) + LAPSE)


def _cost_terms(n_levels: int) -> dict[str, tuple[Array, Group]]:
    """Write the log cost of each move as a power of its length, plus departures from that.

    The departures have adaptive priors: they vanish on an even ladder, and take over where
    the levels have no order.
    """
    start, end = np.divmod(np.arange(n_levels**2), n_levels)
    length = np.log(np.maximum(np.abs(end - start), 1) / np.sqrt(n_levels - 1))
    levels = range(n_levels)
    columns: dict[str, tuple[list[Array], float, float, bool]] = {
        "cost": ([np.ones(len(start))], 1.0, np.log(0.9 / np.sqrt(n_levels - 1)), False),
        "power": ([length], 0.5, 1.0, False),
        "bend": ([length**2], 0.1, 0.0, False),
        "down": ([end < start], 0.7, 0.0, False),
        "ends": ([start == k for k in levels] + [end == k for k in levels], 0.1, 0.0, True),
    }
    if n_levels <= 12:
        pairs = [np.isin(start, pair) & np.isin(end, pair) for pair in combinations(levels, 2)]
        columns["pairs"] = (pairs, 0.15, 0.0, True)
    if n_levels <= 6:
        moves = [(start == s) & (end == u) for s, u in permutations(levels, 2)]
        columns["moves"] = (moves, 0.1, 0.0, True)
    return {
        name: (np.array(c, float).T, Group(len(c), spread, mean, adaptive))
        for name, (c, spread, mean, adaptive) in columns.items()
    }


def _directions(sample: Sample) -> Array | None:
    """With very many features, keep the combinations that best tell the levels apart."""
    if len(sample.features) * sample.n_levels <= _MOST_SLOPES:
        return None
    x, levels = clip_features(sample.features).astype(float), one_hot(sample.level, sample.n_levels)
    slopes = Ridge(alpha=10.0 * len(x)).fit(x.T, levels.T, sample.weight).coef_
    return linalg.svd(slopes, full_matrices=False)[2][
        : min(sample.n_levels, _MOST_SLOPES // sample.n_levels)
    ]
