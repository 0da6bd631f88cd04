"""The policy that was in force in each round: one of ours if the log bears that out, or a copy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.cluster import kmeans_plusplus
from sklearn.metrics import pairwise_distances_argmin
from sklearn.utils import gen_batches

from .. import autodiff as ad
from .._core.constraints import Constraints
from .._core.interfaces import Policy
from .._core.sample import AGES, Sample
from .._core.usual import fit_usual_offers, usual_offers
from .._numerics.arrays import at_level, clip_features, one_hot
from .._numerics.fitting import new_seed
from .._numerics.network import Layers, new_network, train
from .._numerics.optimizers import linear_decay
from .._policies.menus import MOST_MENUS
from .._policies.network import NetworkPolicy
from .._policies.published import PublishedPolicy
from .._typing import Array, Traced

_MOST_ROUNDS = 8  # of a pooled log, whose policies are worked out
_FEWEST_ROWS, _MOST_ROWS = 200, 20_000  # to copy a policy from; short rounds borrow earlier rows
_SAME = 0.01  # offers this close are the same, as after rounding
_LUCK = 1.3  # how many more than expected may have won a lottery
_RAREST_MENU = 0.002  # as a share of rows
_HIDDEN, _RATE = 64, 0.03
_STEPS, _BLURRED_STEPS = 500, 100  # the borders of menus that only stand in matter little
_SHRINKING = 20  # the penalty is features over rows over this, or a wide copy learns by heart
_LIKELY = 0.03  # a chance of a menu that a lottery seldom gives to any one trial
_BLUR = 0.25  # how far a regression may miss a smooth rule
_BATCH = 8192
_CLUSTERS = 16  # menus that stand in for offers that vary smoothly


@dataclass(frozen=True)
class _Blurred(NetworkPolicy):
    """A few menus that stand in for offers which differ for everyone, and their regression."""

    regression: Layers


def with_published(
    sample: Sample,
    ours: Policy | None,
    earlier: Sequence[Policy],
    constraints: Constraints,
    rng: np.random.Generator,
) -> tuple[Sample, list[Policy]]:
    """Fill in what the policies of each row's round, and of those before it, offered its person.

    The rows must be shuffled. ``earlier`` and the list that is returned have the latest first.
    """
    policies, published = list(earlier), sample.published.copy()
    eligible, rounds = constraints.eligible(sample), np.unique(sample.round)
    if len(rounds) > _MOST_ROUNDS:
        policies = []
    for number in rounds[-_MOST_ROUNDS:]:
        rows, so_far = sample.round == number, np.flatnonzero(sample.round <= number)
        recent = so_far[np.argsort(-sample.round[so_far], kind="stable")]
        recent = recent[: np.clip(rows.sum(), _FEWEST_ROWS, _MOST_ROWS)]
        shown = constraints.eligible_or_all(sample[recent])
        known = [*([ours] if ours else []), *policies]
        policies = [_in_force(shown, known, constraints, rng), *policies[:AGES]]
        is_copy = all(policies[0] is not policy for policy in known)
        rows = np.flatnonzero(rows)
        for at in (rows[some] for some in gen_batches(len(rows), _BATCH)):
            published[..., at] = _published(sample[at], policies, is_copy) * eligible[at]
    return replace(sample, published=published), policies[:AGES]


def _published(rows: Sample, policies: list[Policy], is_copy: bool) -> Array:
    """Ask each policy. If nothing is known of earlier ones, nobody is taken to act on them."""
    offers = [policy.offers(rows) for policy in policies]
    if is_copy:
        offers[0] = np.where(_near_miss(policies[0], rows), rows.offers, offers[0])
    before = offers[-1] if len(offers) > 1 else rows.offers
    return np.array([*offers, *[before] * (1 + AGES - len(offers))])


def _near_miss(copy: Any, rows: Sample) -> Array:
    """Mark rows whose offers a copy finds likely: they lie near a border, and won no lottery."""
    if isinstance(copy, _Blurred):
        usual = usual_offers(copy.regression, rows.features)
        return np.abs(usual - rows.offers).max(axis=0) < _BLUR
    nearest = pairwise_distances_argmin(rows.offers.T, copy.menus.T)
    exact = np.abs(copy.menus[:, nearest] - rows.offers).max(axis=0) < _SAME
    return exact & (at_level(softmax(copy.scores(rows), axis=0), nearest) > _LIKELY)


def _in_force(
    rows: Sample, known: list[Policy], constraints: Constraints, rng: np.random.Generator
) -> Policy:
    """Give the policy whose offers most of the rows got, copying it only if none known fits."""

    def agreement(policy: Policy) -> float:
        return rows.mean(np.abs(policy.offers(rows) - rows.offers).max(axis=0) < _SAME)

    best = max(known, key=agreement, default=None)
    if best is not None and agreement(best) > 1 - _SAME - _LUCK * _lottery_share(best, rows):
        return best
    copy = copy_policy(rows, constraints, rng)
    return best if best and agreement(best) >= max(agreement(copy), 0.5) else copy


def _lottery_share(policy: Policy, rows: Sample) -> float:
    if isinstance(policy, PublishedPolicy) and policy.lottery:
        return rows.mean(policy.lottery.chances.sum(axis=1)[policy.picks(rows)])
    return 0.0


def copy_policy(rows: Sample, constraints: Constraints, rng: np.random.Generator) -> NetworkPolicy:
    """Fit a classifier of the menu that each row got."""
    menus, picks = _common_menus(rows)
    usual = fit_usual_offers(rows, rng) if rows.mean(picks >= 0) <= 0.5 else None
    if usual:
        menus, picks = _typical_menus(usual_offers(usual, rows.features).T, rng)
    rows, target = rows[picks >= 0], one_hot(picks[picks >= 0], menus.shape[1])

    def score(outputs: Traced, batch: Array) -> Traced:
        return ad.inner(ad.log_softmax(outputs), target.take(batch, axis=1))

    layers = new_network([len(rows.features), _HIDDEN, len(target)], rng)
    if np.ptp(picks[picks >= 0]):
        rates = linear_decay(_RATE, _BLURRED_STEPS if usual else _STEPS)
        x = clip_features(rows.features)
        layers = train(layers, score, x, rows.weight, rates, rng, len(x) / (_SHRINKING * len(rows)))
    else:
        layers[-1][picks.max()] = 1
    policy = constraints, menus, layers
    return _Blurred(*policy, usual) if usual else NetworkPolicy(*policy)


def _common_menus(rows: Sample) -> tuple[Array, Array]:
    """List nothing and the menus that many got; number each row's, or give it -1."""
    offers = np.hstack([0 * rows.offers[:, :1], rows.offers])
    _, first, kind = np.unique(
        (offers / _SAME).round(), axis=1, return_index=True, return_inverse=True
    )
    kind = kind.ravel()
    counts = np.bincount(kind, np.r_[np.inf, rows.weight])
    common = np.argsort(-counts, kind="stable")[:MOST_MENUS]
    common = common[counts[common] > max(_RAREST_MENU * rows.count(), 1)]
    number = np.full(len(counts), -1)
    number[common] = np.arange(len(common))
    return offers[:, first[common]].astype(float), number[kind[1:]]


def _typical_menus(usual: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Group the offers that people like each row usually got, (n, K)."""
    centres = kmeans_plusplus(usual, min(_CLUSTERS, len(usual)), random_state=new_seed(rng))[0]
    menus = np.vstack([0 * usual[:1], np.unique(centres.round(1), axis=0)])
    return menus.T.astype(float), pairwise_distances_argmin(usual, menus)
