"""Small array helpers. People always lie along the last axis."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._typing import Array

FEATURE_CLIP = 5.0  # in standard deviations
TINY = 1e-12  # keeps a divisor above zero
_BISECTIONS = 12  # which leave a 4,000th of the range


def clip_features(features: Array) -> Array:
    """Clip outliers, for the models that must not extrapolate to them."""
    return np.clip(features, -FEATURE_CLIP, FEATURE_CLIP)


def one_hot(level: Array, n_levels: int) -> Array:
    """Indicate each row's level; shape (n_levels, n_rows)."""
    return (np.arange(n_levels)[:, None] == level).astype(np.float32)


def at_level(table: Any, level: Array) -> Any:
    """Pick each row's entry from a table of shape (n_levels, n_rows)."""
    return table[level, np.arange(len(level))]


def take(table: Array, rows: Array | slice) -> Array:
    """Select people, keeping each line of the result contiguous."""
    return table[..., rows] if isinstance(rows, slice) else table.take(rows, axis=-1)


def mean_and_error(values: Array, weight: Array) -> tuple[float, float]:
    """Give a mean and its standard error, where a weight counts repeated rows."""
    mean = np.average(values, weights=weight)
    variance = np.average((values - mean) ** 2, weights=weight)
    return float(mean), float(np.sqrt(variance / weight.sum()))


def design_effect(values: Array, weight: Array, cluster: Array) -> float:
    """Give how many times clusters raise the variance of a mean (Kish, 1965); at least 1."""
    apart = values - np.average(values, weights=weight)
    totals = np.bincount(np.unique(cluster, return_inverse=True)[1], weight * apart)
    return max(float(totals @ totals / (weight @ apart**2 or 1)), 1.0)


def repeated(weight: Array, most: int, rng: np.random.Generator) -> Array:
    """List each row as often as its weight says, in order, scaled down to ``most`` in all.

    This is systematic resampling, so whole weights are met exactly and others on average.
    """
    ends = np.cumsum(weight * min(1.0, most / weight.sum()))
    counts = np.diff(np.floor(ends + rng.random()), prepend=0)
    return np.repeat(np.arange(len(weight)), counts.astype(int))


def resampled(weight: Array, most: int, rng: np.random.Generator) -> Array:
    """Pick at most ``most`` of some shuffled rows, such that they count equally."""
    if not np.ptp(weight):
        return np.arange(min(most, len(weight)))
    return rng.permutation(repeated(weight / weight.min(), most, rng))


def fingerprint(*arrays: Array) -> Array:
    """Hash each row's numbers, to the precision of float32."""
    state = np.zeros(arrays[0].shape[-1], np.uint64)
    for array in arrays:
        for line in np.atleast_2d(array):
            state ^= (line.astype(np.float32) + np.float32(0)).view(np.uint32)
            state *= np.uint64(0x9E3779B97F4A7C15)
            state ^= state >> np.uint64(29)
    return state


def distinct_menus(offers: Array) -> tuple[Array, Array]:
    """List the distinct columns, to the precision of float32, and number each person's."""
    _, first, picks = np.unique(fingerprint(offers), return_index=True, return_inverse=True)
    return offers[:, first], picks


def uniform(hashes: Array) -> Array:
    """Turn 64-bit hashes into numbers from 0 up to 1."""
    return (hashes >> np.uint64(11)) * 2.0**-53


def bisect(holds: Callable[[float], bool], low: float, high: float) -> tuple[float, float]:
    """Close in on the point at which ``holds`` turns false, from both sides."""
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low, high
