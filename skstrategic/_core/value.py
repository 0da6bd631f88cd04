"""The value of offers once people have responded, as pure functions of arrays."""

import numpy as np

from .. import autodiff as ad
from .._numerics.arrays import at_level, one_hot
from .._typing import Array, Traced


def expected_value(
    transitions: Traced, offers: Traced, gain: Array, baseline: Array | None
) -> Traced:
    """Sum ``transitions[s, u] * (offers[u] * gain[s, u] + baseline[s, u])`` over ``s`` and ``u``.

    Shapes are (s, u, n), but (u, n) for the offers and (n,) for the result.
    """
    value = ad.inner(ad.inner(transitions, gain), offers)
    return value if baseline is None else value + ad.inner(transitions, baseline).sum(axis=0)


def sampled_value(
    offers: Traced,
    level: Array,
    gain: Array,
    baseline: Array | None,
    response: Traced,
    logged: Array,
) -> Traced:
    """Estimate the same value from the levels that were reported, as Algorithm 1 does.

    ``response`` and ``logged`` are the probabilities of each level under ``offers`` and under the
    offers then in force. Where the two agree, the gradient is the paper's: the plain one, plus
    ``offer * gain`` times the gradient of the log response. Passing ``logged`` for both leaves
    the plain one. ``gain`` and ``baseline`` have shape (u, n).

    Rewards are measured from each person's expected one (Williams, 1992). Under a true
    ``response`` that leaves the mean gradient alone. Under a fitted one it stops a level that
    draws more people than predicted from being pushed for that reason only.
    """
    rewards = offers * gain if baseline is None else offers * gain + baseline
    expected = np.average(ad.value_of(rewards), axis=0, weights=ad.value_of(response))
    weights = response * (one_hot(level, len(logged)) / at_level(logged, level))
    return expected + ad.inner(weights, rewards - expected)
