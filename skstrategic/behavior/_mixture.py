"""Learn a mixture of logit choosers from reported levels, with its uncertainty."""

from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np
from scipy import linalg
from sklearn.linear_model import Ridge

from .. import autodiff as ad
from .._core.sample import Sample, chunks
from .._io.encoder import clip_features
from .._io.levels import one_hot
from .._numerics.gaussian import Group, Posterior, Prior
from .._typing import Array, Traced
from ._latent_class import LatentClassLogit

_NEVER = np.array([[14.0]])  # the log cost of a last type, who never react
SHARPEST = 240.0
LAPSE = 1e-4  # the least probability of any report, so that no single row rules the fit
_MOST_SLOPES = 600
_MOST_STEPS = 30
_FEWEST_ROWS = 700
_WITNESSES = 20
_PINNED = 1e-3
_PER_PERSON = ("start", "start_slopes", "tilt")


@cache
def _types(n_levels: int) -> tuple[Array, Array, float]:
    """Give the types' normal quantiles, shapes that can bend their shares, and their gap."""
    grid = np.linspace(-2.4, 2.4, max(13, 200 // n_levels**2))[:, None]
    bends = np.hstack([grid**2 / 2, grid**3 / 3, np.sin(2 * grid), np.cos(2 * grid)])
    return grid, bends, float(grid[1, 0] - grid[0, 0])


class _Fit(NamedTuple):
    """The log-likelihood of some rows near a point: its value, gradient and information."""

    value: float
    gradient: Array
    information: Array


@dataclass(frozen=True)
class Mixture:
    """A posterior over the choosers' parameters, by Laplace's approximation.

    ``anchor`` replaces the prior once people's costs have changed: it is the precision of what
    older rows still tell us, around ``prior.mean``.
    """

    base_cost: Array
    cost_terms: list[str]
    cost_design: Array
    directions: Array | None
    prior: Prior
    posterior: Posterior
    anchor: Array | None = None

    @classmethod
    def untrained(cls, rows: Sample, cost: Array | None, sharpness: float | None) -> "Mixture":
        """Start from vague beliefs, or from a known cost matrix and sharpness."""
        n_levels, directions = rows.n_levels, _directions(rows)
        n_inputs = len(rows.features if directions is None else directions)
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
        posterior = Posterior(prior.mean, np.diag(np.sqrt(prior.variance)))
        return cls(base[..., None], list(terms), design, directions, prior, posterior)

    def logit(self, features: Array, theta: Array | None = None) -> LatentClassLogit:
        """Describe these people at the parameters ``theta``, by default the likeliest."""
        return self._choosers(
            self._inputs(features), *self._split(self.posterior.mean if theta is None else theta)
        )

    @property
    def unblurred_sharpness(self) -> float:
        """The sharpness without the blur that stands in for types between those of the grid."""
        return float(
            1 / (1 / SHARPEST + np.exp(-self.posterior.mean[self.prior.slices["sharpness"]][0]))
        )

    def typical(self) -> LatentClassLogit:
        """Describe one person with average features."""
        x = np.zeros((self.prior.groups["tilt"].size, 1))
        return self._choosers(x, *self._split(self.posterior.mean))

    def transitions(self, rows: Sample, theta: Array | None = None) -> Array:
        """Give the probability of each start together with the reported level; shape (K, n)."""
        parts = []
        for part in (rows[run] for run in chunks(len(rows), self._chunk)):
            transitions = self.logit(part.features, theta).transitions(part.offers)
            parts.append(transitions[:, part.level, np.arange(len(part))])
        return np.concatenate(parts, axis=1)

    def unobserved_moves(self, rows: Sample) -> Array:
        """Mark the moves dearer than any that enough people were seen to make; shape (s, u, 1).

        The log bounds their cost from below only, which a normal posterior cannot express.
        """
        if self.prior.groups["cost"].spread == _PINNED:
            return np.zeros(self.base_cost.shape, bool)
        cost, movers = self.typical().cost, np.zeros(self.base_cost.size)
        for part in (rows[run] for run in chunks(len(rows), self._chunk)):
            movers += self.logit(part.features).transitions(part.offers).sum(axis=2).ravel()
        dearest_first = np.argsort(-cost.ravel())
        enough = np.cumsum(movers[dearest_first]) >= min(_WITNESSES, movers.sum() / 2)
        return cost > 1.05 * cost.ravel()[dearest_first[enough.argmax()]]

    def log_likelihood(self, rows: Sample) -> float:
        """Sum the log-probabilities of the reported levels."""
        return float(np.log(self.transitions(rows).sum(axis=0) + LAPSE).sum())

    def fit(self, rows: Sample, far: bool = False, slack: float = 1.0) -> "Mixture":
        """Learn from the rows; first roughly from a few, if the mode is expected to be ``far``."""
        few = len(rows) // 4
        start = self.fit(rows[:few], far, slack=3) if far and few >= _FEWEST_ROWS else self
        # Chance alone moves the log-likelihood by half the number of parameters.
        return start._climb(rows, tolerance=slack * (0.1 + 0.015 * len(self.prior.mean)))

    def _climb(self, rows: Sample, tolerance: float) -> "Mixture":
        """Move to the posterior mode, by Fisher scoring within a trust region."""
        theta, stride = self.posterior.mean, 1.0
        here = self._measure(rows, theta)
        model = self._revised(theta, here)
        for _ in range(_MOST_STEPS):
            step, promised = model._step(theta, here, stride)
            if promised < tolerance:
                break
            there = self._measure(rows, theta + step)
            gain = model._log_posterior(theta + step, there) - model._log_posterior(theta, here)
            stride = min(1.5 * stride, 1.0) if gain > 0.3 * promised else stride / 2.5
            if gain > 0:
                theta, here = theta + step, there
                model = model._revised(theta, here)
        return replace(model, posterior=replace(model._posterior(theta, here), mean=theta))

    def _step(self, theta: Array, fit: _Fit, stride: float) -> tuple[Array, float]:
        """Give a damped Newton step, shorter for a ``stride`` below 1, and its promised gain."""
        slope, spreads = fit.gradient + self._prior_slope(theta), self._spreads
        curvature = fit.information + self._precision()
        for damping in 8.0 ** np.arange(6) / stride**2:
            damped = curvature + np.diag(damping / spreads**2)
            step = stride * linalg.cho_solve(linalg.cho_factor(damped), slope)
            if np.abs(step / spreads).max() <= stride:
                break
        return step, float(step @ slope - 0.5 * step @ curvature @ step)

    def unsettled(self) -> "Mixture":
        """Keep what is known of where people start, and doubt what is known of their costs."""
        jump = 0.5 * Prior.of(self.prior.groups).variance
        for name in _PER_PERSON:
            jump[self.prior.slices[name]] = 0.02**2
        anchor = linalg.inv(self.posterior.root @ self.posterior.root.T + np.diag(jump))
        # Sharp choices would trap each cost just past the last person who refused to pay it.
        blurred, at = self.posterior.mean.copy(), self.prior.slices["sharpness"]
        blurred[at] = np.minimum(
            blurred[at], np.inf if self.prior.groups["sharpness"].spread == _PINNED else 2.0
        )
        prior, posterior = (
            replace(self.prior, mean=self.posterior.mean),
            replace(self.posterior, mean=blurred),
        )
        return replace(self, prior=prior, posterior=posterior, anchor=anchor)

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

    @property
    def _chunk(self) -> int:
        return int(np.clip(100_000 // self.base_cost.size, 128, 1024))

    def _inputs(self, features: Array) -> Array:
        return (
            clip_features(features)
            if self.directions is None
            else self.directions @ clip_features(features)
        )

    def _split(self, theta: Array) -> list[Array]:
        return [theta[part, None] for part in self.prior.slices.values()]

    def _choosers(self, x: Array, *parts: Traced) -> LatentClassLogit:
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
        blur = 1 / SHARPEST + ad.exp(-p["sharpness"]) + 0.1 * gap * spread * ad.exp(p["cost"])
        return LatentClassLogit(
            start=ad.softmax(start),
            shares=ad.concatenate(shares * (1 - never), never),
            cost=self.base_cost * ad.reshape(ad.exp(log_cost), (n_levels, n_levels)),
            rates=ad.exp(ad.concatenate(log_rates, _NEVER)),
            sharpness=1 / blur,
            elevation=ad.exp(p["elevation"]),
            curvature=ad.exp(p["curvature"]),
        )

    def _measure(self, rows: Sample, theta: Array) -> _Fit:
        """Sum the rows' scores; their outer products estimate the Fisher information."""
        value, gradient, information = 0.0, np.zeros(len(theta)), np.zeros((len(theta),) * 2)
        for part in (rows[run] for run in chunks(len(rows), self._chunk)):

            def log_likelihoods(*parts: Traced, part: Sample = part) -> Traced:
                transitions = self._choosers(self._inputs(part.features), *parts).transitions(
                    part.offers
                )
                return ad.log(
                    ad.inner(transitions.sum(axis=0), one_hot(part.level, part.n_levels)) + LAPSE
                )

            values, gradients = ad.value_and_row_grads(log_likelihoods, *self._split(theta))
            scores = np.concatenate(gradients, dtype=np.float32)
            scores += 1e-15  # rounds away denormal numbers, which are slow
            value += values.sum()
            gradient += scores.sum(axis=1)
            information += scores @ scores.T
        information[np.diag_indices(len(theta))] *= 1 + 2e-5  # outweighs float32 rounding
        return _Fit(value, gradient, information)

    def _precision(self) -> Array:
        return np.diag(1 / self.prior.variance) if self.anchor is None else self.anchor

    def _prior_slope(self, theta: Array) -> Array:
        return self._precision() @ (self.prior.mean - theta)

    def _log_posterior(self, theta: Array, fit: _Fit) -> float:
        return float(fit.value + 0.5 * (theta - self.prior.mean) @ self._prior_slope(theta))

    def _posterior(self, theta: Array, fit: _Fit) -> Posterior:
        """Combine the prior with a quadratic picture of the likelihood."""
        precision = self._precision()
        pull = fit.gradient + fit.information @ theta + precision @ self.prior.mean
        return Posterior.from_precision(fit.information + precision, pull)

    def _revised(self, theta: Array, fit: _Fit) -> "Mixture":
        if self.anchor is not None:
            return self
        return replace(self, prior=self.prior.revised(self._posterior(theta, fit), 1.0))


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


def _directions(rows: Sample) -> Array | None:
    """With very many features, keep the combinations that best tell the levels apart."""
    if len(rows.features) * rows.n_levels <= _MOST_SLOPES:
        return None
    x, levels = clip_features(rows.features).astype(float), one_hot(rows.level, rows.n_levels)
    slopes = Ridge(alpha=10.0 * len(x)).fit(x.T, levels.T).coef_
    return linalg.svd(slopes, full_matrices=False)[2][
        : min(rows.n_levels, _MOST_SLOPES // rows.n_levels)
    ]
