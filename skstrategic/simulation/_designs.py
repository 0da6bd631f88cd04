"""Populations from the literature."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from scipy.stats import uniform

from .._core.params import check_count, check_number
from ._population import Population

_CELLS = 60  # a continuous score is summed over about this many intervals


def make_synthetic(
    *,
    n_levels: int = 5,
    n_features: int = 20,
    noise: float = 0.5,
    random_state: int | None = 0,
    **options: Any,
) -> Population:
    """Make the synthetic population of the strategic policy gradient paper.

    The fixed features v are standard Gaussian, and the starting level is drawn from softmax(W v)
    with W uniform on [0, 1). The effect climbs evenly from -5 at the lowest level to 5 at the
    highest, plus a linear term in v with Gaussian weights. The untreated outcome equals the effect.

    With the default costs everyone can reach the top, so the best policy treats only there, where
    it pays. Higher costs, `faking` and `inert` make the problem harder.

    Parameters
    ----------
    n_levels : int, default=5
        The number of levels, which are 0, 1, and so on.
    n_features : int, default=20
        The number of fixed features, named "v0", "v1", and so on.
    noise : float, default=0.5
        The standard deviation of the noise in outcomes.
    random_state : int or None, default=0
        Seeds W and the weights of the effect.
    **options : dict
        Any other parameters of :class:`Population`, such as `cost`, `response` and `faking`.

    Returns
    -------
    Population
        Its movable column is "level".

    Examples
    --------
    >>> from skstrategic.simulation import make_synthetic
    >>> population = make_synthetic(cost=0.15, response="softmax")
    >>> X, y = population.deploy("pilot", n_samples=500, random_state=0)
    >>> X.shape
    (500, 21)
    """
    check_count("n_levels", n_levels, 2)
    check_count("n_features", n_features, 0)
    rng = np.random.default_rng(random_state)
    column = options.get("manipulable", "level")
    effect = _LinearEffect(column, n_levels - 1, rng.normal(size=n_features))
    design: dict[str, Any] = {
        "features": partial(_gaussian_features, n_features),
        "levels": np.arange(n_levels),
        "start": partial(_softmax_start, rng.random((n_features, n_levels))),
        "effect": effect,
        "untreated": effect,
    }
    return Population(**design | options, noise=noise)


def make_banded(
    *,
    n_bands: int = 5,
    n_levels: int | None = None,
    n_features: int = 20,
    cost: float = 0.1,
    random_state: int | None = 0,
    **options: Any,
) -> Population:
    """Make the synthetic population with a fine score that policies see only in bands.

    X carries the score and the log carries its band. People who move up stop on a band's lower
    edge, and :meth:`Population.best_value` is that of the best policy with these bands.

    Parameters
    ----------
    n_bands : int, default=5
        The number of bands, of equal width as far as the levels allow.
    n_levels : int, default=None
        The number of true levels; the paper uses 15 and 50. None makes the score continuous from
        0 to 100, starting from a bell curve whose centre depends on the fixed features.
    n_features : int, default=20
        The number of fixed features.
    cost : float, default=0.1
        The cost of climbing a quarter of the score's range, so that the whole climb costs what it
        does in :func:`make_synthetic` with five levels.
    random_state : int or None, default=0
        Seeds the weights of the start and of the effect.
    **options : dict
        Any other parameters of :class:`Population`.

    Returns
    -------
    Population
        Its movable column is "score". Give a learner its `cutpoints`.

    Examples
    --------
    >>> from skstrategic.simulation import make_banded
    >>> make_banded(n_bands=3, n_levels=15).cutpoints.tolist()
    [5, 10]
    """
    check_count("n_bands", n_bands, 2)
    check_number("cost", cost, 0)
    if n_levels is not None:
        check_count("n_levels", n_levels, n_bands)
    n_rungs = n_levels or n_bands * -(-_CELLS // n_bands)
    design: dict[str, Any] = {"manipulable": "score"} | options
    population = make_synthetic(
        n_levels=n_rungs,
        n_features=n_features,
        random_state=random_state,
        manipulable=design["manipulable"],
    )
    levels, top = population.levels, n_rungs - 1
    if n_levels is None:
        levels, top = 100 * levels / n_rungs, 100
        rng = np.random.default_rng(random_state)
        effect = _LinearEffect(population.manipulable, top, rng.normal(size=n_features))
        slopes = 10 * rng.normal(size=n_features) / np.sqrt(max(n_features, 1))
        start = partial(_bell_start, slopes, levels + 50 / n_rungs)
        design = {"start": start, "effect": effect, "untreated": effect, "max_score": top} | design
    cutpoints = levels[np.arange(1, n_bands) * n_rungs // n_bands]
    return population.replace(
        **{"levels": levels, "cutpoints": cutpoints, "cost": 4 * cost / top} | design
    )


def make_coupon(**options: Any) -> Population:
    """Make Munro's coupon market, in which the best policy is random.

    Half of the customers, at level 0, buy anyway: they are worth 10, or 5 with a coupon. They can
    pass for level 1 at a cost uniform on [0, 2]. The other half are at level 1, never move, and
    are worth 3.75 with a coupon and nothing without. There are no fixed features.

    Offering coupons at level 1 alone, with probability p, is worth ``1.875 p - 1.25 p ** 2``.

    Parameters
    ----------
    **options : dict
        Any parameters of :class:`Population`, such as `noise`.

    Returns
    -------
    Population
        Its movable column is "level".

    References
    ----------
    .. [1] E. Munro, "Treatment Allocation with Strategic Agents", Management Science, 2025.

    Examples
    --------
    >>> from skstrategic.simulation import make_coupon
    >>> coupon = make_coupon()
    >>> round(coupon.value([0, 1]), 3), round(coupon.value([0, 0.75]), 3)
    (0.625, 0.703)
    """
    design: dict[str, Any] = {
        "features": None,
        "levels": [0, 1],
        "start": [0.5, 0.5],
        "effect": partial(_by_level, [-5.0, 3.75]),
        "untreated": partial(_by_level, [10.0, 0.0]),
        "cost": [[0, 1], [np.inf, 0]],
        "cost_spread": uniform(0, 2),
        "faking": 1.0,
    }
    return Population(**design | options)


@dataclass(frozen=True, eq=False)
class _LinearEffect:
    column: str
    top: float
    weights: np.ndarray

    def __call__(self, X: pd.DataFrame) -> np.ndarray:
        fixed = X.drop(columns=self.column).to_numpy(float)
        return 10 * X[self.column].to_numpy() / self.top - 5 + fixed @ self.weights


def _gaussian_features(n_features: int, n_samples: int, rng: np.random.Generator) -> pd.DataFrame:
    names = [f"v{j}" for j in range(n_features)]
    return pd.DataFrame(rng.normal(size=(n_samples, n_features)), columns=names)


def _softmax_start(weights: np.ndarray, features: pd.DataFrame) -> np.ndarray:
    return softmax(features.to_numpy(float) @ weights, axis=1)


def _bell_start(slopes: np.ndarray, scores: np.ndarray, features: pd.DataFrame) -> np.ndarray:
    centre = 50 + features.to_numpy(float) @ slopes
    return softmax(-0.5 * ((scores - centre[:, None]) / 20) ** 2, axis=1)


def _by_level(values: list[float], X: pd.DataFrame) -> np.ndarray:
    return np.take(values, X.iloc[:, 0].to_numpy())
