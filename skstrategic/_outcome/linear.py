"""A hierarchical linear model of the outcome, in the level, the features and the start."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from sklearn.utils import gen_batches

from .._core.outcomes import MeanOutcome, Outcomes
from .._core.sample import Sample
from .._numerics.arrays import TINY, at_level, one_hot, ramp
from .._numerics.gaussian import Group, Posterior, Prior
from .._typing import Array
from .faking import with_faking

_MOST_LEVEL_SLOPES = 300
_MOST_INTERACTIONS = 150
_MOST_KINKED = 30  # features; each then gets a linear spline with these knots
_KNOTS = np.array([-1, 0, 1], np.float32)
_LEAST_NOISE = 1e-7
_POOLING = 50  # rows' worth of the overall noise in each stratum, lest it lack its rare losses
_START_VARIANCES = [0.02, 0.2]  # on the ramp: they part rows whose start is sure, likely or unsure
_AGES = np.array([1, 2, 3, 4, 6, 8, 11, 15, 20, 30])  # in rounds, at which outcomes may step
_TAIL = 0.005  # of the rows at each end of the index, beyond which the model goes straight on
_INDEX_ROWS = 100_000
_BATCH = 2048  # rows whose design fits the processor's cache
_ABSENT = 1e-9  # the prior spread of a term that is left out
_FIRST_NOISE = 0.3  # a guess at the share of the variance that nothing explains
_PRIOR_ROWS = 1e-3  # with that noise, which define it where every row is spent on coefficients
_REVISIONS, _MANY_TERMS = 4, 1000  # of the prior; half as many where each is slow
_PRIOR_WEIGHT = 0.1  # coefficients' worth of a group's first spread, so that it can all but vanish
_CARRIED = {"fall slopes": "ramp slopes", "starts": "levels", "start bends": "bends"}
_PARTS = ("baseline", "effect")


class _Stratum(NamedTuple):
    """Some rows of one arm, as the cross-products of their regressors and, last, outcome."""

    arm: int
    size: float
    moments: Array


@dataclass(frozen=True)
class _Index:
    """A first fit's effect on non-movers, whose powers let the next fit bend.

    Probabilities and amounts are seldom linear, and a bend along the levels would pass for faking.
    """

    model: "LinearOutcome"
    low: float
    high: float

    @classmethod
    def of(cls, model: "LinearOutcome", sample: Sample) -> "_Index":
        """Find the range of the index among the rows, since a cubic must not be extrapolated."""
        values = at_level(cls(model, 0, 1)._values(sample.features), sample.level)
        low, high = np.quantile(values, [_TAIL, 1 - _TAIL])
        return cls(model, low, high + TINY)

    def bends(self, features: Array) -> Array:
        """Give the second and third Legendre polynomials at every level; shape (2, K, n)."""
        z = np.clip(2 * self._values(features) - 1, -1, 1)
        return np.array([(3 * z * z - 1) / 2, z * (5 * z * z - 3) / 2])

    def _values(self, features: Array) -> Array:
        effect = self.model.predict(features).effect.non_mover
        return (effect - self.low) / (self.high - self.low)


@dataclass(frozen=True)
class LinearOutcome:
    """A posterior over the coefficients of the baseline and the effect, in standard units.

    ``faking`` is the share of the effect's rise with the level that movers do not gain.
    """

    prior: Prior
    posterior: Posterior
    faking: float = 0.5
    last_round: int = 0
    index: _Index | None = None

    @classmethod
    def untrained(cls, n_levels: int, n_features: int, baseline_known: bool) -> "LinearOutcome":
        """Give the prior."""
        terms = _priors(n_levels, n_features)
        groups = {f"{part} {name}": group for part in _PARTS for name, group in terms.items()}
        absent = ["effect propensity", "baseline bends", "baseline start bends"]
        absent += [name for name in groups if baseline_known and name.startswith("baseline")]
        prior = Prior.of(groups | {name: Group(groups[name].size, _ABSENT) for name in absent})
        return cls(prior, prior.without_data())

    @property
    def n_levels(self) -> int:
        """The number of levels."""
        return self.prior.groups["effect levels"].size

    def fit(self, sample: Sample, start: Array, outcome: Array) -> "LinearOutcome":
        """Regress a standardised outcome, shrinking each group of terms as far as data allow."""
        if self.index is None or self.last_round != sample.round.max():
            few = slice(_INDEX_ROWS)
            straight = self._fit(sample[few], start[:, few], outcome[few], None)
            return self._fit(sample, start, outcome, _Index.of(straight, sample[few]))
        return self._fit(sample, start, outcome, self.index)

    def real(self, sample: Sample, start: Array) -> Array:
        """Give the probability that each person is really at each level; shape (K, n)."""
        return (1 - self.faking) * one_hot(sample.level, self.n_levels) + self.faking * start

    def _fit(
        self, sample: Sample, start: Array, outcome: Array, index: _Index | None
    ) -> "LinearOutcome":
        prior, strata = Prior.of(self.prior.groups), _strata(sample, start, outcome, index)
        noise = np.full(len(strata), _FIRST_NOISE)
        rises, falls = (
            [prior.slices[f"{p} {name}"].start for p in _PARTS] for name in ("ramp", "fall")
        )
        for _ in range(_REVISIONS if len(prior.mean) < _MANY_TERMS else _REVISIONS // 2):
            posterior, shares = with_faking(_posterior(strata, noise, prior), rises, falls)
            noise = _noise(strata, noise, posterior)
            prior = _centred(prior.revised(posterior, _PRIOR_WEIGHT), posterior, shares)
        posterior, shares = with_faking(_posterior(strata, noise, prior), rises, falls)
        return LinearOutcome(prior, posterior, float(shares[1]), int(sample.round.max()), index)

    def predict(self, features: Array, theta: Array | None = None) -> Outcomes:
        """Predict at the coefficients ``theta``, by default the posterior mean."""
        theta = self.posterior.mean if theta is None else theta
        bends = self.index.bends(features) if self.index else None
        return Outcomes(*(self._mean(features, bends, theta, part) for part in _PARTS))

    def at(self, sample: Sample, start: Array) -> Array:
        """Predict each logged outcome."""
        parts = [
            self.predict(sample.features[:, rows]).at(sample[rows], start[:, rows])
            for rows in gen_batches(len(sample), 4 * _BATCH)
        ]
        return np.concatenate(parts) + self.shift(sample)

    def shift(self, sample: Sample) -> Array:
        """Give how much higher each row's outcome was in its round than it would be in the last."""
        steps = np.array([self.posterior.mean[self.prior.slices[f"{p} rounds"]] for p in _PARTS])
        baseline, effect = steps @ (self.last_round - sample.round >= _AGES[:, None])
        return baseline + sample.treatment * effect

    def effect_variance(self, features: Array, level: Array) -> Array:
        """Give the posterior variance of the effect on people who did not move."""
        stayed, root = one_hot(level, self.n_levels), np.split(self.posterior.root, 2)[1]
        design = _design(features, level, stayed, np.full(len(level), 0.5), 0 * level, self.index)
        return np.square(root.T @ design).sum(axis=0)

    def _mean(self, x: Array, bends: Array | None, theta: Array, part: str) -> MeanOutcome:
        def get(name: str) -> Array:
            return theta[self.prior.slices[f"{part} {name}"]]

        def along_ramp(name: str) -> Array:
            slopes = get(f"{name} slopes")
            return ramp(self.n_levels)[:, None] * (get(name) + slopes @ x[: len(slopes)])

        non_mover = get("mean") + get("slopes") @ x + get("levels")[:, None] + along_ramp("ramp")
        non_mover += get("kinks") @ _kinks(x)
        if len(own := get("level slopes")):
            non_mover += own.reshape(self.n_levels, -1) @ x
        start_effect = get("starts")[:, None] + along_ramp("fall")
        if bends is not None:
            non_mover += np.tensordot(get("bends"), bends, 1)
            start_effect += np.tensordot(get("start bends"), bends, 1)
        return MeanOutcome(non_mover, start_effect, get("moved").item())


def _priors(n_levels: int, n_features: int) -> dict[str, Group]:
    """Give each term's prior spread, in standard deviations of the outcome.

    Main terms are vague. The finer a term, the nearer to 0 it starts, and data widen it.
    """
    n_interactions = min(n_features, _MOST_INTERACTIONS)
    own = n_levels * n_features if n_levels * n_features <= _MOST_LEVEL_SLOPES else 0
    return {
        "mean": Group(1, 3.0),
        "slopes": Group(n_features, 0.3, adaptive=True),
        "kinks": Group(
            len(_KNOTS) * n_features * (n_features <= _MOST_KINKED), 0.02, adaptive=True
        ),
        "ramp": Group(1, 2.0),
        "ramp slopes": Group(n_interactions, 0.1, adaptive=True),
        "levels": Group(n_levels, 0.3, adaptive=True),
        "level slopes": Group(own, 0.05, adaptive=True),
        "bends": Group(2, 0.05, adaptive=True),
        "fall": Group(1, 10.0),
        "fall slopes": Group(n_interactions, 0.005, adaptive=True),
        "starts": Group(n_levels, 0.03),
        "start bends": Group(2, 0.005),
        "moved": Group(1, 0.03),
        # This takes no part in predictions. It soaks up any baseline that the model misses and
        # the offers follow, so that the effect is measured against the randomisation alone.
        "propensity": Group(n_features + 2, 0.02, adaptive=True),
        # A random walk, or a trend over rounds would be credited to the levels that spread with it.
        "rounds": Group(len(_AGES), 0.02, adaptive=True),
    }


def _kinks(x: Array) -> Array:
    x = x if len(x) <= _MOST_KINKED else x[:0]
    return np.abs(x - _KNOTS[:, None, None]).reshape(-1, x.shape[1])


def _design(
    x: Array, level: Array, start: Array, propensity: Array, age: Array, index: _Index | None
) -> Array:
    """Build the regressors of one arm, in the order of ``_priors``."""
    terms, ones, steps = _priors(len(start), len(x)), np.ones((1, len(level))), ramp(len(start))
    here, height = one_hot(level, len(start)), steps[None, level]
    starts, some = start - here, x[: terms["ramp slopes"].size]
    fall, moved = steps[None] @ starts, 1 - at_level(start, level)[None]
    own = (here[:, None] * x).reshape(-1, len(level)) if terms["level slopes"].size else x[:0]
    offered = (propensity - 0.5) * np.concatenate([ones, height, x])
    bends = index.bends(x) if index else np.zeros((2, 1, 1))
    staying = [ones, x, _kinks(x), height, height * some, here, own, (bends * here).sum(axis=1)]
    moving = [fall, fall * some, starts, (bends * starts).sum(axis=1), moved]
    return np.concatenate([*staying, *moving, offered, age >= _AGES[:, None]], dtype=float)


def _strata(sample: Sample, start: Array, outcome: Array, index: _Index | None) -> list[_Stratum]:
    """Group rows whose noise is alike: by arm, and by how unsure we are where they started."""
    steps, propensity, strata = ramp(sample.n_levels), sample.propensity, []
    unsure = np.digitize(steps**2 @ start - (steps @ start) ** 2, _START_VARIANCES)
    labels, age = 2 * unsure + sample.treatment, sample.round.max() - sample.round
    for label in np.unique(labels):
        members, moments = np.flatnonzero(labels == label), np.zeros(())
        for at in (members[rows] for rows in gen_batches(len(members), _BATCH)):
            x = sample.features.take(at, axis=1)
            design = _design(x, sample.level[at], start[:, at], propensity[at], age[at], index)
            columns = np.vstack([design, outcome[at]])
            columns *= np.sqrt(sample.weight[at])
            moments = moments + columns @ columns.T
        strata.append(_Stratum(int(label % 2), sample.count(members), moments))
    return strata


def _posterior(strata: list[_Stratum], noise: Array, prior: Prior) -> Posterior:
    """The untreated measure the baseline; the treated, the baseline plus the effect."""
    both, treated = np.zeros((2, *[len(prior.mean) // 2 + 1] * 2))
    for stratum, variance in zip(strata, noise):
        (treated if stratum.arm else both)[:] += stratum.moments / variance
    both += treated
    precision = np.block([[both[:-1, :-1], treated[:-1, :-1]], [treated[:-1, :-1]] * 2])
    precision[np.diag_indices_from(precision)] += 1 / prior.variance
    pull = np.r_[both[-1, :-1], treated[-1, :-1]] + prior.mean / prior.variance
    return Posterior.from_precision(precision, pull)


def _noise(strata: list[_Stratum], noise: Array, posterior: Posterior) -> Array:
    """Estimate each stratum's residual variance, allowing for the coefficients spent on it."""
    means = [np.r_[mean, -1] for mean in np.cumsum(np.split(posterior.mean, 2), axis=0)]
    baseline, effect = np.split(posterior.root, 2)
    covariances = [root @ root.T for root in (baseline, baseline + effect)]
    squares = np.array([means[s.arm] @ s.moments @ means[s.arm] for s in strata])
    spent = np.array([np.sum(s.moments[:-1, :-1] * covariances[s.arm]) for s in strata]) / noise
    free = np.maximum([s.size for s in strata] - spent, 0)
    pooled = (squares.sum() + _PRIOR_ROWS * _FIRST_NOISE) / (free.sum() + _PRIOR_ROWS)
    return np.maximum((squares + _POOLING * pooled) / (free + _POOLING), _LEAST_NOISE)


def _centred(prior: Prior, posterior: Posterior, shares: Array) -> Prior:
    """Expect movers to keep the same share of the finer differences between levels."""
    mean, at = prior.mean.copy(), prior.slices
    for part, share in zip(_PARTS, shares):
        for kept, whole in _CARRIED.items():
            mean[at[f"{part} {kept}"]] = share * posterior.mean[at[f"{part} {whole}"]]
    return replace(prior, mean=mean)
