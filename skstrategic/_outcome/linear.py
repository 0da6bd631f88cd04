"""A hierarchical linear model of the outcome, in the level, the features and the start."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from sklearn.utils import gen_batches

from .._core.outcomes import MeanOutcome, Outcomes
from .._core.sample import Sample
from .._numerics.arrays import TINY, at_level, one_hot
from .._numerics.gaussian import Group, Posterior, Prior
from .._typing import Array
from .faking import with_faking
from .terms import AGES, CARRIED, Terms

_FEWEST_INTERACTIONS, _MOST_INTERACTIONS, _ROWS_EACH = 30, 150, 100
_LEAST_NOISE = 1e-7
_POOLING = 50  # rows' worth of the overall noise in each stratum, lest it lack its rare losses
_START_VARIANCES = [1e-9, 0.02, 0.2]  # on the ramp: they grade rows by how sure their start is
_TAIL = 0.005  # of the rows at each end of the index, beyond which the model goes straight on
_INDEX_ROWS = 20_000
_BATCH = 2048  # rows whose design fits the processor's cache
_ABSENT = 1e-9  # the prior spread of a term that is known to be 0
_FIRST_NOISE = 0.3  # a guess at the share of the variance that nothing explains
_PRIOR_ROWS = 1e-3  # with that noise, which define it where every row is spent on coefficients
_REVISIONS, _MANY_TERMS = 4, 1000  # of the prior; half as many where each is slow
_PRIOR_WEIGHT = 0.1  # coefficients' worth of a group's first spread, so that it can all but vanish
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
        return np.array([1.5 * z * z - 0.5, z * (2.5 * z * z - 1.5)])

    def _values(self, features: Array) -> Array:
        model = self.model
        (effect,) = model._means(
            "effect", model.posterior.mean[None], features, model._bends(features)
        )
        return (effect.non_mover - self.low) / (self.high - self.low)


@dataclass(frozen=True)
class LinearOutcome:
    """A posterior over the coefficients of the baseline and the effect, in standard units.

    ``faking`` is, for each column, the share of the effect's rise that movers do not gain. Effects
    are for the ``propensity`` that the treated had on average.
    """

    terms: Terms
    prior: Prior
    posterior: Posterior
    faking: Array
    baseline_known: bool
    last_round: int = 0
    propensity: float = 0.5
    index: _Index | None = None

    @classmethod
    def untrained(cls, sample: Sample, baseline_known: bool) -> "LinearOutcome":
        """Give the prior."""
        terms = Terms(sample.grid, len(sample.features), np.zeros(0, int))
        prior, halves = _prior(terms, baseline_known), np.full(sample.grid.n_columns, 0.5)
        return cls(terms, prior, prior.without_data(), halves, baseline_known)

    def fit(self, sample: Sample, start: Array, outcome: Array) -> "LinearOutcome":
        """Regress a standardised outcome, shrinking each group of terms as far as data allow."""
        if self.index is not None and self.last_round == sample.round.max():
            return self._fit(sample, start, outcome, _REVISIONS)
        few = slice(_INDEX_ROWS)
        straight = replace(self, terms=self._terms_for(sample), index=None)
        straight = straight._fit(sample[few], start[:, few], outcome[few], 1)
        bent = replace(
            self, terms=straight._terms_for(sample), index=_Index.of(straight, sample[few])
        )
        return bent._fit(sample, start, outcome, _REVISIONS)

    def real(self, sample: Sample, start: Array) -> Array:
        """Give the weight of each level in where each person really is; shape (K, n)."""
        here = one_hot(sample.level, sample.n_levels)
        return here + sample.grid.blend(self.faking) @ (start - here)

    def predict(self, features: Array, thetas: Array | None = None) -> list[Outcomes]:
        """Predict at each row of coefficients, by default just the posterior mean."""
        thetas = self.posterior.mean[None] if thetas is None else thetas
        bends = self._bends(features)
        return list(map(Outcomes, *(self._means(part, thetas, features, bends) for part in _PARTS)))

    def at(self, sample: Sample, start: Array) -> Array:
        """Predict each logged outcome."""
        parts = [
            self.predict(sample.features[:, rows])[0].at(sample[rows], start[:, rows])
            for rows in gen_batches(len(sample), _BATCH)
        ]
        return np.concatenate(parts) + self.shift(sample)

    def shift(self, sample: Sample) -> Array:
        """Give how much higher each row's outcome was in its round than it would be in the last."""
        steps = np.vstack(
            [self._named(part, self.posterior.mean[None])["rounds"] for part in _PARTS]
        )
        ages = np.searchsorted(AGES, self.last_round - sample.round, side="right")
        baseline, effect = np.c_[[0, 0], steps.cumsum(axis=1)][:, ages]
        return baseline + sample.treatment * effect

    def effect_variance(self, features: Array, level: Array) -> Array:
        """Give the posterior variance of the effect on people who did not move."""
        stayed, offered = one_hot(level, len(self.terms.grid)), np.full(len(level), self.propensity)
        bends, (baseline, effect) = self._bends(features), self._columns
        design = np.vstack(self.terms.design(features, level, stayed, offered, 0 * level, bends))
        return np.square(self.posterior.root[len(baseline) :].T @ design[effect]).sum(axis=0)

    def _terms_for(self, sample: Sample) -> Terms:
        """Let as many features interact as the rows can bear, those with the steepest slopes."""
        count = np.clip(len(sample) // _ROWS_EACH, _FEWEST_INTERACTIONS, _MOST_INTERACTIONS)
        sizes = sum(np.abs(self._named(p, self.posterior.mean[None])["slopes"][0]) for p in _PARTS)
        return replace(self.terms, interacting=np.sort(np.argsort(-sizes, kind="stable")[:count]))

    def _fit(self, sample: Sample, start: Array, outcome: Array, revisions: int) -> "LinearOutcome":
        prior = _prior(self.terms, self.baseline_known)
        strata = self._strata(sample, start, outcome)
        model, noise = replace(self, prior=prior), np.full(len(strata), _FIRST_NOISE)
        for _ in range(revisions if len(prior.mean) < _MANY_TERMS else revisions // 2):
            posterior, shares = model._posterior(strata, noise)
            noise = model._noise(strata, noise, posterior)
            model = replace(model, prior=model._revised(posterior, shares))
        posterior, shares = model._posterior(strata, noise)
        treated = sample.weight * sample.treatment + TINY
        return replace(
            model,
            posterior=posterior,
            faking=shares[1],
            last_round=int(sample.round.max()),
            propensity=float(np.average(sample.propensity, weights=treated)),
        )

    @cached_property
    def _columns(self) -> list[Array]:
        """For the baseline and the effect, the regressor of each coefficient."""
        at = Prior.of(self.terms.priors).slices
        sizes = ({name: self.prior.groups[f"{p} {name}"].size for name in at} for p in _PARTS)
        return [
            np.concatenate([at[name].start + np.arange(n) for name, n in s.items()]) for s in sizes
        ]

    def _named(self, part: str, thetas: Array) -> dict[str, Array]:
        """Give each term's coefficients, with zeros for those that a part lacks."""
        own = {name: thetas[:, self.prior.slices[f"{part} {name}"]] for name in self.terms.priors}
        sizes = {name: group.size for name, group in self.terms.priors.items()}
        return {n: x if x.size else np.zeros((len(thetas), sizes[n])) for n, x in own.items()}

    def _bends(self, features: Array) -> Array:
        shape = 2, len(self.terms.grid), features.shape[1]
        return self.index.bends(features) if self.index else np.broadcast_to(0.0, shape)

    def _means(self, part: str, thetas: Array, x: Array, bends: Array) -> list[MeanOutcome]:
        theta = self._named(part, thetas)
        if part == "effect":
            theta = self.terms.at_propensity(theta, self.propensity)
        moved = theta["moved"][:, 0].tolist()
        return list(map(MeanOutcome, *self.terms.means(theta, x, bends), moved))

    def _strata(self, sample: Sample, start: Array, outcome: Array) -> list[_Stratum]:
        """Group rows whose noise is alike: by arm, and by how unsure we are where they started."""
        propensity, strata, variance = sample.propensity, [], 0.0
        for ramp in sample.grid.ramps:
            fall = ramp[:, None] - ramp[sample.level]
            variance += (start * fall**2).sum(axis=0) - (start * fall).sum(axis=0) ** 2
        unsure = np.digitize(variance, _START_VARIANCES)
        labels, age = 2 * unsure + sample.treatment, sample.round.max() - sample.round
        for label in np.unique(labels):
            members, moments = np.flatnonzero(labels == label), np.zeros(())
            for at in (members[rows] for rows in gen_batches(len(members), _BATCH)):
                x = sample.features.take(at, axis=1)
                logged = sample.level[at], start[:, at], propensity[at], age[at]
                columns = np.vstack([*self.terms.design(x, *logged, self._bends(x)), outcome[at]])
                if (sample.weight[at] != 1).any():
                    columns *= np.sqrt(sample.weight[at])
                moments = moments + columns @ columns.T
            strata.append(_Stratum(int(label % 2), sample.count(members), moments))
        return strata

    def _posterior(self, strata: list[_Stratum], noise: Array) -> tuple[Posterior, Array]:
        """The untreated measure the baseline; the treated, the baseline plus the effect.

        Also gives the shares faked, by part and column.
        """
        arms = np.zeros((2, *strata[0].moments.shape))
        for stratum, variance in zip(strata, noise):
            arms[stratum.arm] += stratum.moments / variance
        prior, baseline, both = self.prior, self._columns[0], np.concatenate(self._columns)
        precision, pull = arms[1, both].take(both, axis=1), arms[1, -1, both]
        precision[: len(baseline), : len(baseline)] += arms[0, baseline].take(baseline, axis=1)
        pull[: len(baseline)] += arms[0, -1, baseline]
        precision[np.diag_indices_from(precision)] += 1 / prior.variance
        posterior = Posterior.from_precision(precision, pull + prior.mean / prior.variance)
        rises, falls = (
            np.array([prior.slices[f"{p} {name}"].start for p in _PARTS])
            for name in ("ramp", "fall")
        )
        shares = np.empty((2, self.terms.grid.n_columns))
        for d in range(shares.shape[1]):
            posterior, shares[:, d] = with_faking(posterior, rises + d, falls + d)
        return posterior, shares

    def _noise(self, strata: list[_Stratum], noise: Array, posterior: Posterior) -> Array:
        """Estimate each stratum's residual variance, allowing for the coefficients spent on it."""
        (baseline, effect), joint = self._columns, np.c_[posterior.mean, posterior.root]
        arms = np.zeros((2, len(strata[0].moments), joint.shape[1]))  # by regressor
        arms[:, baseline], arms[:, -1, 0] = joint[: len(baseline)], -1
        arms[1, effect] += joint[len(baseline) :]
        covariances = [arm[:, 1:] @ arm[:, 1:].T for arm in arms]
        squares = np.array([arms[s.arm, :, 0] @ s.moments @ arms[s.arm, :, 0] for s in strata])
        spent = np.array([np.vdot(s.moments, covariances[s.arm]) for s in strata]) / noise
        free = np.maximum([s.size for s in strata] - spent, 0)
        pooled = (squares.sum() + _PRIOR_ROWS * _FIRST_NOISE) / (free.sum() + _PRIOR_ROWS)
        return np.maximum((squares + _POOLING * pooled) / (free + _POOLING), _LEAST_NOISE)

    def _revised(self, posterior: Posterior, shares: Array) -> Prior:
        """Revise the spreads, and expect movers to keep the same share of the finer differences."""
        mean, at = self.prior.mean.copy(), self.prior.slices
        for part, own in zip(_PARTS, shares):
            for kept, whole in CARRIED.items():
                if len(found := posterior.mean[at[f"{part} {whole}"]]):
                    mean[at[f"{part} {kept}"]] = self.terms.carried(kept, own, found)
        return replace(self.prior.revised(posterior, _PRIOR_WEIGHT), mean=mean)


def _prior(terms: Terms, baseline_known: bool) -> Prior:
    """Give each part the terms that it needs. A known baseline keeps only what faking refers to."""
    baseline, effect, n_columns = dict(terms.priors), dict(terms.priors), terms.grid.n_columns
    for name in baseline if baseline_known else ("bends", "start bends", "selection"):
        baseline[name] = Group(n_columns * (name in ("ramp", "fall")), _ABSENT)
    for name in ("propensity", "selection") if baseline_known else ():  # they offset the baseline's
        effect[name] = Group(0, _ABSENT)
    parts = zip(_PARTS, (baseline, effect))
    return Prior.of({f"{part} {name}": g for part, own in parts for name, g in own.items()})
