"""A hierarchical linear model of the outcome, in the level, the features and the origin."""

from dataclasses import dataclass, replace

import numpy as np

from .._bayes import Belief, Group, Prior
from .._levels import at_level, one_hot, ramp
from .._rows import Rows, chunks
from .._typing import Array
from ._outcomes import Outcomes, Surface

_MOST_LEVEL_SLOPES = 300
_MOST_INTERACTIONS = 150
_LEAST_NOISE = 1e-7
_PARTS = ("baseline", "effect")


@dataclass(frozen=True)
class LinearOutcome:
    """A posterior over the coefficients of the baseline and the effect, in standard units."""

    n_levels: int
    prior: Prior
    belief: Belief

    def outcomes(self, features: Array, theta: Array | None = None) -> Outcomes:
        """Predict at the coefficients ``theta``, by default the posterior mean."""
        theta = self.belief.mean if theta is None else theta
        return Outcomes(*(self._surface(features, theta, part) for part in _PARTS))

    def residuals(self, rows: Rows, outcome: Array) -> Array:
        """Subtract the fit from ``outcome``."""
        parts = [rows[run] for run in chunks(len(rows), 8192)]
        errors = [self.outcomes(part.features).residuals(part) - part.outcome for part in parts]
        return outcome + np.concatenate(errors)

    def _surface(self, x: Array, theta: Array, part: str) -> Surface:
        def get(name: str) -> Array:
            return theta[self.prior.slices[f"{part} {name}"]]

        steps = ramp(self.n_levels)[:, None]

        def along_ramp(name: str) -> Array:
            slopes = get(f"{name} slopes")
            return steps * (get(name) + slopes @ x[: len(slopes)])

        native = get("mean") + get("slopes") @ x + get("levels")[:, None] + along_ramp("ramp")
        if len(own := get("level slopes")):
            native += own.reshape(self.n_levels, -1) @ x
        return Surface(native, get("origins")[:, None] + along_ramp("fall"), get("moved").item())


def fit_linear(rows: Rows, outcome: Array, baseline_known: bool) -> LinearOutcome:
    """Regress a standardised outcome, shrinking each group of terms as far as the data allow."""
    terms = _priors(rows.n_levels, len(rows.features))
    groups = {f"{part} {name}": group for part in _PARTS for name, group in terms.items()}
    # The propensity soaks up a baseline that the model misses and the offers follow, so that
    # the effect is then measured against the randomisation alone. It is no part of the effect.
    absent = [
        "effect propensity",
        *(name for name in groups if baseline_known and name.startswith("baseline")),
    ]
    groups |= {name: Group(groups[name].size, 1e-9) for name in absent}
    prior = Prior.of(groups)
    size = len(prior.mean) // 2
    moments = [
        _moments(rows[arm], outcome[arm], terms, size) for arm in (~rows.treatment, rows.treatment)
    ]
    counts, noise = np.array([(~rows.treatment).sum(), rows.treatment.sum()]), np.full(2, 0.3)
    for _ in range(6 if size < 500 else 3):
        belief = _posterior(moments, noise, prior)
        noise = _noise(moments, counts, noise, belief)
        prior = _expect_some_faking(prior.revised(belief, 0.1), belief)
    return LinearOutcome(rows.n_levels, prior, _posterior(moments, noise, prior))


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
        "fall": Group(1, 0.5),
        "fall slopes": Group(n_interactions, 0.03, adaptive=True),
        "origins": Group(n_levels, 0.1, adaptive=True),
        "moved": Group(1, 0.1, adaptive=True),
        "propensity": Group(n_features + 2, 0.02, adaptive=True),
    }


def _design(rows: Rows, terms: dict[str, Group]) -> list[Array]:
    """Build the regressors of one arm, in the order of ``terms``."""
    x, ones, steps = rows.features, np.ones((1, len(rows))), ramp(rows.n_levels)
    here, height = one_hot(rows.level, rows.n_levels), steps[None, rows.level]
    origins, some = rows.origin - here, x[: terms["ramp slopes"].size]
    fall = steps[None] @ origins
    own = (here[:, None] * x).reshape(-1, len(rows)) if terms["level slopes"].size else x[:0]
    moved = 1 - at_level(rows.origin, rows.level)[None]
    propensity = (rows.propensity - 0.5) * np.concatenate([ones, height, x])
    return [
        ones,
        x,
        height,
        height * some,
        here,
        own,
        fall,
        fall * some,
        origins,
        moved,
        propensity,
    ]


def _moments(rows: Rows, outcome: Array, terms: dict[str, Group], size: int) -> Array:
    """Sum the cross-products of the regressors and, last, the outcome."""
    moments = np.zeros((size + 1, size + 1))
    for run in chunks(len(rows), 2048):
        columns = np.concatenate([*_design(rows[run], terms), outcome[None, run]], dtype=float)
        moments += columns @ columns.T
    return moments


def _posterior(moments: list[Array], noise: Array, prior: Prior) -> Belief:
    """The untreated measure the baseline; the treated, the baseline plus the effect."""
    treated = moments[1] / noise[1]
    both = moments[0] / noise[0] + treated
    precision = np.block([[both[:-1, :-1], treated[:-1, :-1]], [treated[:-1, :-1]] * 2])
    precision[np.diag_indices_from(precision)] += 1 / prior.variance
    pull = np.r_[both[-1, :-1], treated[-1, :-1]] + prior.mean / prior.variance
    return Belief.from_precision(precision, pull)


def _noise(moments: list[Array], counts: Array, noise: Array, belief: Belief) -> Array:
    """Estimate each arm's residual variance, allowing for the coefficients spent on it."""
    mean, root = (np.cumsum(np.split(part, 2), axis=0) for part in (belief.mean, belief.root))
    squares = np.array([np.r_[w, -1] @ m @ np.r_[w, -1] for w, m in zip(mean, moments)])
    spent = np.array([np.sum((m[:-1, :-1] @ r) * r) for r, m in zip(root, moments)]) / noise
    free = np.maximum(counts - spent, 0)
    pooled = (squares.sum() + 0.01 * noise.mean()) / (free.sum() + 0.01)
    return np.maximum((squares + 5 * pooled) / (free + 5), _LEAST_NOISE)


def _expect_some_faking(prior: Prior, belief: Belief) -> Prior:
    """Until people are seen to move, take their gain to be anywhere from real to faked."""
    mean, variance = prior.mean.copy(), prior.variance.copy()
    for part in _PARTS:
        rise, fall = belief.mean[prior.slices[f"{part} ramp"]], prior.slices[f"{part} fall"]
        mean[fall] = rise / 2
        variance[fall] = (rise / 2) ** 2 + 0.05 * prior.groups[f"{part} fall"].spread ** 2
    return replace(prior, mean=mean, variance=variance)
