"""Find the round in which an arm's outcomes changed, by a sup-Wald test (Andrews, 1993)."""

import numpy as np
from scipy.stats import chi2

from .._core.sample import Sample
from .._numerics.arrays import TINY, clip_features
from .._typing import Array

_MOST_FEATURES = 20  # along which a change is looked for
_MOST_CANDIDATES = 12  # the latest rounds; earlier changes have been found, or are outweighed
_FALSE_ALARM = 1e-5  # for one candidate; there are many in a learner's life
_LEAST_CHANGE = 0.2  # of the predictions' size; less may be misfit on a new mix of people
_BANDS = 24  # of the prediction: narrow beside a jump, and wide beside a policy's small changes
_RIDGE = 0.1  # rows' worth, so that a direction which one side lacks counts for nothing


def changes(sample: Sample, residual: Array, predicted: Array) -> list[int | None]:
    """Give the first round after a change, for the untreated and for the treated.

    A round's baseline may shift freely, which is no change. The untreated measure that shift, so
    where there are none, a change in the treated is put down to the effect.
    """
    rounds, index = np.unique(sample.round, return_inverse=True)
    features = clip_features(sample.features[:_MOST_FEATURES])
    basis = np.vstack(
        [np.ones(len(sample)), sample.grid.ramps[:, sample.level], predicted, features]
    )
    untreated = ~sample.treatment
    means, shifts, doubts = _baselines(residual, sample.weight * untreated, index)
    found, least = [], _LEAST_CHANGE**2 * sample.mean(predicted**2)
    for arm, shift, doubt in ((untreated, means, 0 * doubts), (~untreated, shifts, doubts)):
        first, weight = None, sample.weight[arm]
        if arm.any():
            left = _less_misfit((residual - shift[index])[arm], predicted[arm], weight)
            first = _changepoint(basis[:, arm], left, weight, index[arm], doubt, least)
        found.append(None if first is None else int(rounds[first]))
    return found


def _less_misfit(residual: Array, predicted: Array, weight: Array) -> Array:
    """Compare like with like, by taking off the mean residual among similar predictions.

    People whom only one side has then count for nothing, such as those just past a jump.
    """
    band = np.digitize(predicted, np.linspace(predicted.min(), predicted.max(), _BANDS + 1)[1:-1])
    return residual - np.bincount(band, weight * residual)[band] / np.bincount(band, weight)[band]


def _baselines(residual: Array, weight: Array, index: Array) -> tuple[Array, Array, Array]:
    """Give each round's mean; that mean shrunk by empirical Bayes; and the latter's variance."""
    sizes = np.bincount(index, weight) + TINY
    means = np.bincount(index, weight * residual) / sizes
    noise = (weight @ (residual - means[index]) ** 2 + 1) / (sizes.sum() + 1)
    apart = means - np.average(means, weights=sizes)
    spread = max(sizes @ apart**2 - 2 * len(sizes) * noise, 0) / sizes.sum()
    trust = spread / (spread + noise / sizes)
    return means, trust * apart, (1 - trust) * spread


def _changepoint(
    basis: Array, residual: Array, weight: Array, index: Array, doubt: Array, least: float
) -> int | None:
    """Regress the residuals on each side of each round, and give the clearest contrast."""
    firsts = np.unique(index)[1:][-_MOST_CANDIDATES:]
    sums = []
    for part in range(len(firsts) + 1):
        rows = np.searchsorted(firsts, index, side="right") == part
        z, r, w = basis[:, rows], residual[rows], weight[rows]
        totals = (z * w) @ (index[rows, None] == np.unique(index[rows]))
        shared = (totals * doubt[np.unique(index[rows])]) @ totals.T
        sums.append([(z * w) @ z.T, (z * w * r * r) @ z.T + shared, np.diag(z @ (w * r))])
    ridge = _RIDGE * np.eye(len(basis))
    noise = ridge * (np.average(residual**2, weights=weight) + TINY)
    best, clearest = None, chi2.isf(_FALSE_ALARM, len(basis))
    for split, first in enumerate(firsts, start=1):
        sides = [np.sum(side, axis=0) for side in (sums[:split], sums[split:])]
        inverses = [np.linalg.inv(gram + ridge) for gram, _, _ in sides]
        before, after = (g @ side[2].diagonal() for g, side in zip(inverses, sides))
        variance = sum(g @ (side[1] + noise) @ g for g, side in zip(inverses, sides))
        wald = (after - before) @ np.linalg.solve(variance, after - before)
        # The mean square of the contrast, on the people whom both sides have.
        size = (after - before) @ np.linalg.solve(sum(inverses), after - before)
        size *= sum(1 / gram[0, 0] for gram, _, _ in sides)
        if wald > clearest and size > least:
            best, clearest = int(first), wald
    return best
