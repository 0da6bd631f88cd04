"""A hierarchical linear model of the outcome, in the level, the features and the origin."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._core.outcomes import MeanOutcome, Outcomes
from .._core.sample import Sample, chunks
from .._io.levels import at_level, one_hot, ramp
from .._numerics.gaussian import Group, Posterior, Prior
from .._typing import Array
from .faking import with_faking

_MOST_LEVEL_SLOPES = 300
_MOST_INTERACTIONS = 150
_LEAST_NOISE = 1e-7
_POOLING = 50  # rows' worth of the overall noise in each stratum, lest it lack its rare losses
_PARTS = ("baseline", "effect")


class _Stratum(NamedTuple):
    """Some rows of one arm, as the cross-products of their regressors and, last, outcome."""

    arm: int
    size: int
    moments: Array


@dataclass(frozen=True)
class LinearOutcome:
    """A posterior over the coefficients of the baseline and the effect, in standard units."""

    n_levels: int
    prior: Prior
    posterior: Posterior

    def outcomes(self, features: Array, theta: Array | None = None) -> Outcomes:
        """Predict at the coefficients ``theta``, by default the posterior mean."""
        theta = self.posterior.mean if theta is None else theta
        return Outcomes(*(self._surface(features, theta, part) for part in _PARTS))

    def residuals(self, rows: Sample, outcome: Array) -> Array:
        """Subtract the fit from ``outcome``."""
        parts = [rows[run] for run in chunks(len(rows), 8192)]
        errors = [self.outcomes(part.features).residuals(part) - part.outcome for part in parts]
        return outcome + np.concatenate(errors)

    def _surface(self, x: Array, theta: Array, part: str) -> MeanOutcome:
        def get(name: str) -> Array:
            return theta[self.prior.slices[f"{part} {name}"]]

        steps = ramp(self.n_levels)[:, None]

        def along_ramp(name: str) -> Array:
            slopes = get(f"{name} slopes")
            return steps * (get(name) + slopes @ x[: len(slopes)])

        non_mover = get("mean") + get("slopes") @ x + get("levels")[:, None] + along_ramp("ramp")
        if len(own := get("level slopes")):
            non_mover += own.reshape(self.n_levels, -1) @ x
        return MeanOutcome(
            non_mover, get("origins")[:, None] + along_ramp("fall"), get("moved").item()
        )


def fit_linear(rows: Sample, outcome: Array, baseline_known: bool) -> LinearOutcome:
    """Regress a standardised outcome, shrinking each group of terms as far as the data allow."""
    terms = _priors(rows.n_levels, len(rows.features))
    groups = {f"{part} {name}": group for part in _PARTS for name, group in terms.items()}
    absent = ["effect propensity"]
    absent += [name for name in groups if baseline_known and name.startswith("baseline")]
    groups |= {name: Group(groups[name].size, 1e-9) for name in absent}
    prior = Prior.of(groups)
    strata = _strata(rows, outcome, terms)
    noise = np.full(len(strata), 0.3)
    rises, falls = (
        [prior.slices[f"{p} {name}"].start for p in _PARTS] for name in ("ramp", "fall")
    )
    for _ in range(4 if len(prior.mean) < 1000 else 2):
        posterior, shares = with_faking(_posterior(strata, noise, prior), rises, falls)
        noise = _noise(strata, noise, posterior)
        prior = _carried(prior.revised(posterior, 0.1), posterior, shares)
    posterior, _ = with_faking(_posterior(strata, noise, prior), rises, falls)
    return LinearOutcome(rows.n_levels, prior, posterior)


def _priors(n_levels: int, n_features: int) -> dict[str, Group]:
    n_interactions = min(n_features, _MOST_INTERACTIONS)
    own = n_levels * n_features if n_levels * n_features <= _MOST_LEVEL_SLOPES else 0
    return {
        "mean": Group(1, 3.0),
        "slopes": Group(n_features, 0.3, adaptive=True),
        "ramp": Group(1, 2.0),
        "ramp slopes": Group(n_interactions, 0.1, adaptive=True),
        "levels": Group(n_levels, 0.3, adaptive=True),
        "level slopes": Group(own, 0.05, adaptive=True),
        "fall": Group(1, 10.0),
        "fall slopes": Group(n_interactions, 0.005, adaptive=True),
        "origins": Group(n_levels, 0.03),
        "moved": Group(1, 0.03),
        # This takes no part in predictions. It soaks up any baseline that the model misses and
        # the offers follow, so that the effect is measured against the randomisation alone.
        "propensity": Group(n_features + 2, 0.02, adaptive=True),
    }


def _design(rows: Sample, terms: dict[str, Group]) -> list[Array]:
    """Build the regressors of one arm, in the order of ``terms``."""
    x, ones, steps = rows.features, np.ones((1, len(rows))), ramp(rows.n_levels)
    here, height = one_hot(rows.level, rows.n_levels), steps[None, rows.level]
    origins, some = rows.origin - here, x[: terms["ramp slopes"].size]
    fall = steps[None] @ origins
    own = (here[:, None] * x).reshape(-1, len(rows)) if terms["level slopes"].size else x[:0]
    moved = 1 - at_level(rows.origin, rows.level)[None]
    propensity = (rows.propensity - 0.5) * np.concatenate([ones, height, x])
    levels = [ones, x, height, height * some, here, own]
    return [*levels, fall, fall * some, origins, moved, propensity]


def _strata(rows: Sample, outcome: Array, terms: dict[str, Group]) -> list[_Stratum]:
    """Group rows whose noise is alike: by arm, and by how unsure we are where they started."""
    steps = ramp(rows.n_levels)
    unsure = np.digitize(steps**2 @ rows.origin - (steps @ rows.origin) ** 2, [0.02, 0.2])
    labels, size, strata = 2 * unsure + rows.treatment, sum(t.size for t in terms.values()), []
    for label in np.unique(labels):
        members, moments = np.flatnonzero(labels == label), np.zeros((size + 1, size + 1))
        for at in (members[run] for run in chunks(len(members), 2048)):
            columns = np.concatenate([*_design(rows[at], terms), outcome[None, at]], dtype=float)
            moments += columns @ columns.T
        strata.append(_Stratum(int(label % 2), len(members), moments))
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
    pooled = (squares.sum() + 1e-4) / (free.sum() + 1e-3)
    return np.maximum((squares + _POOLING * pooled) / (free + _POOLING), _LEAST_NOISE)


def _carried(prior: Prior, posterior: Posterior, shares: Array) -> Prior:
    """Expect people to carry the same share of the finer differences between levels."""
    mean, at = prior.mean.copy(), prior.slices
    for part, share in zip(_PARTS, shares):
        for start_effect, non_mover in (("fall slopes", "ramp slopes"), ("origins", "levels")):
            mean[at[f"{part} {start_effect}"]] = share * posterior.mean[at[f"{part} {non_mover}"]]
    return replace(prior, mean=mean)
