"""Learn a mixture of logit choosers from reported levels, with its uncertainty."""

from dataclasses import dataclass, replace
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np
from scipy import linalg
from sklearn.linear_model import Ridge

from .. import autodiff as ad
from .._bayes import Belief, Group, Prior
from .._features import tame
from .._levels import one_hot
from .._rows import Rows, chunks
from .._typing import Array, Traced
from ._choosers import Choosers

# Types are a grid of normal quantiles of the log cost; the last never reacts.
_GRID = np.r_[np.linspace(-2.4, 2.4, 13), 2.4][:, None]
_NEVER = (np.arange(len(_GRID)) == len(_GRID) - 1)[:, None] * 1.0
_LOG_SHARES = -0.5 * _GRID**2 * (1 - _NEVER)
SHARPEST = 240.0
LAPSE = 1e-4  # the least probability of any report, so that no single row rules the fit
_MOST_SLOPES = 600
_PINNED = 1e-3
_PER_PERSON = ("start", "start_slopes", "tilt")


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
    cost_terms: dict[str, Array]
    directions: Array | None
    prior: Prior
    belief: Belief
    anchor: Array | None = None

    @classmethod
    def untrained(cls, rows: Rows, cost: Array | None, sharpness: float | None) -> "Mixture":
        """Start from vague beliefs, or from a known cost matrix and sharpness."""
        n_levels, directions = rows.n_levels, _directions(rows)
        n_inputs = len(rows.features if directions is None else directions)
        groups = {
            "start": Group(n_levels, 2.0),
            "start_slopes": Group(n_levels * n_inputs, 0.3, adaptive=True),
            "tilt": Group(n_inputs, 0.1, adaptive=True),
            "types": Group(len(_GRID), 0.5),
            "never": Group(1, 2.0, -1.0),
            "spread": Group(1, 1.0, np.log(0.3)),
            "sharpness": Group(1, 1.2, np.log(25)),
            "elevation": Group(1, 0.3),
            "curvature": Group(1, 0.2),
        }
        terms = _cost_terms(n_levels)
        groups |= {name: group for name, (_, group) in terms.items()}
        if cost is not None:
            pinned = dict.fromkeys([*terms, "tilt", "elevation", "curvature"], 0.0)
            pinned |= {"never": -12.0, "spread": -12.0}
            groups |= {name: Group(groups[name].size, _PINNED, at) for name, at in pinned.items()}
        if sharpness is not None:
            groups["sharpness"] = Group(
                1, _PINNED, -np.log(max(1 / sharpness - 1 / SHARPEST, 1e-9))
            )
        prior = Prior.of(groups)
        base = 1 - np.eye(n_levels) if cost is None else cost
        designs = {name: design for name, (design, _) in terms.items()}
        belief = Belief(prior.mean, np.diag(np.sqrt(prior.variance)))
        return cls(base[..., None], designs, directions, prior, belief)

    def choosers(self, features: Array, theta: Array | None = None) -> Choosers:
        """Describe these people at the parameters ``theta``, by default the likeliest."""
        return self._choosers(
            self._inputs(features), *self._split(self.belief.mean if theta is None else theta)
        )

    def typical(self) -> Choosers:
        """Describe one person with average features."""
        x = np.zeros((self.prior.groups["tilt"].size, 1))
        return self._choosers(x, *self._split(self.belief.mean))

    def flows(self, rows: Rows) -> Array:
        """Give the probability of each start together with the reported level; shape (K, n)."""
        parts = []
        for part in (rows[run] for run in chunks(len(rows), self._chunk)):
            flows = self.choosers(part.features).flows(part.offers)
            parts.append(flows[:, part.level, np.arange(len(part))])
        return np.concatenate(parts, axis=1)

    def log_likelihood(self, rows: Rows) -> float:
        """Sum the log-probabilities of the reported levels."""
        return float(np.log(self.flows(rows).sum(axis=0) + LAPSE).sum())

    def fit(self, rows: Rows, most_steps: int = 25) -> "Mixture":
        """Climb to the posterior mode by Fisher scoring, from the present one."""
        model, theta = self, self.belief.mean
        here, tolerance = self._measure(rows, theta), 0.5 + 1e-4 * len(rows)
        for _ in range(most_steps):
            model = model._solved(theta, here)
            step = model.belief.mean - theta
            if 0.5 * step @ (here.gradient + model._prior_slope(theta)) < tolerance:
                break
            found = model._line_search(rows, theta, here, step)
            if found is None:
                break
            gain = found[1].value - here.value
            theta, here = found
            if abs(gain) < tolerance:
                break
        return replace(model, belief=replace(model._solved(theta, here).belief, mean=theta))

    def unsettled(self) -> "Mixture":
        """Keep what is known of where people start, and doubt what is known of their costs."""
        jump = 0.5 * np.array(
            [g.spread**2 for g in self.prior.groups.values() for _ in range(g.size)]
        )
        for name in _PER_PERSON:
            jump[self.prior.slices[name]] = 0.02**2
        anchor = linalg.inv(self.belief.root @ self.belief.root.T + np.diag(jump))
        return replace(self, prior=replace(self.prior, mean=self.belief.mean), anchor=anchor)

    @property
    def _chunk(self) -> int:
        return max(256, 5120 // len(self.base_cost))

    def _inputs(self, features: Array) -> Array:
        return tame(features) if self.directions is None else self.directions @ tame(features)

    def _split(self, theta: Array) -> list[Array]:
        return [theta[part, None] for part in self.prior.slices.values()]

    def _choosers(self, x: Array, *parts: Traced) -> Choosers:
        p, n_levels = dict(zip(self.prior.slices, parts)), len(self.base_cost)
        start = p["start"] + ad.project(ad.reshape(p["start_slopes"], (n_levels, len(x))), x)
        tilt = ad.project(ad.reshape(p["tilt"], (1, len(x))), x)
        design = np.hstack(list(self.cost_terms.values()))
        log_cost = design @ ad.concatenate(*(p[name] for name in self.cost_terms))
        return Choosers(
            start=ad.softmax(start),
            shares=ad.softmax(_LOG_SHARES + p["types"] + _NEVER * p["never"] + _GRID * tilt),
            cost=self.base_cost * ad.reshape(ad.exp(log_cost), (n_levels, n_levels)),
            rates=ad.exp(_GRID * ad.exp(ad.clip(p["spread"], None, 1.0))) + 1e6 * _NEVER,
            sharpness=1 / (1 / SHARPEST + ad.exp(-p["sharpness"])),
            elevation=ad.exp(p["elevation"]),
            curvature=ad.exp(p["curvature"]),
        )

    def _measure(self, rows: Rows, theta: Array) -> _Fit:
        """Sum the rows' scores; their outer products estimate the Fisher information."""
        value, gradient, information = 0.0, np.zeros(len(theta)), np.zeros((len(theta),) * 2)
        for part in (rows[run] for run in chunks(len(rows), self._chunk)):

            def log_likelihoods(*parts: Traced, part: Rows = part) -> Traced:
                flows = self._choosers(self._inputs(part.features), *parts).flows(part.offers)
                return ad.log(
                    ad.inner(flows.sum(axis=0), one_hot(part.level, part.n_levels)) + LAPSE
                )

            values, gradients = ad.value_and_row_grads(log_likelihoods, *self._split(theta))
            scores = np.concatenate(gradients)
            value += values.sum()
            gradient += scores.sum(axis=1)
            information += scores @ scores.T
        return _Fit(value, gradient, information)

    def _precision(self) -> Array:
        return np.diag(1 / self.prior.variance) if self.anchor is None else self.anchor

    def _prior_slope(self, theta: Array) -> Array:
        return self._precision() @ (self.prior.mean - theta)

    def _log_posterior(self, theta: Array, fit: _Fit) -> float:
        return float(fit.value + 0.5 * (theta - self.prior.mean) @ self._prior_slope(theta))

    def _solved(self, theta: Array, fit: _Fit) -> "Mixture":
        """Combine the prior with a quadratic picture of the likelihood, and revise the prior."""
        model, pull = self, fit.gradient + fit.information @ theta
        for revise in (self.anchor is None, False):
            precision = model._precision()
            belief = Belief.from_precision(
                fit.information + precision, pull + precision @ model.prior.mean
            )
            model = replace(
                model,
                belief=belief,
                prior=model.prior.revised(belief, 1.0) if revise else model.prior,
            )
        return model

    def _line_search(
        self, rows: Rows, theta: Array, here: _Fit, step: Array
    ) -> tuple[Array, _Fit] | None:
        step = step / max(1, np.abs(step).max() / 1.5)
        for _ in range(4):
            there = self._measure(rows, theta + step)
            if self._log_posterior(theta + step, there) > self._log_posterior(theta, here):
                return theta + step, there
            step = step / 3
        return None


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
        name: (np.array(c, float).T, Group(len(c), *rest)) for name, (c, *rest) in columns.items()
    }


def _directions(rows: Rows) -> Array | None:
    """With very many features, keep the combinations that best tell the levels apart."""
    if len(rows.features) * rows.n_levels <= _MOST_SLOPES:
        return None
    x, levels = tame(rows.features).astype(float), one_hot(rows.level, rows.n_levels)
    slopes = Ridge(alpha=10.0 * len(x)).fit(x.T, levels.T).coef_
    return linalg.svd(slopes, full_matrices=False)[2][
        : min(rows.n_levels, _MOST_SLOPES // rows.n_levels)
    ]
