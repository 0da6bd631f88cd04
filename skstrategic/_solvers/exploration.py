"""Design the lottery: spend a set amount of value where it teaches most."""

import numpy as np

from .._numerics.arrays import TINY, bisect, one_hot
from .._policies.lottery import Lottery
from .._typing import Array
from .objective import PessimisticObjective
from .selection import Selection

_PEOPLE = 1536  # on whom trials are priced
_RANDOM_MENUS, _RIVAL_MENUS = 48, 24
_MOST_SHARE = 0.3  # of people in the lottery, so that most get just the policy's offers
_LEAST_SPENT = 0.002  # of the stake, to keep watch for change
_BLIND_WORTH = 0.2  # of the stake, guessed to be gained by trying an arm that nobody has had
_HALVING = 500  # people who have had random offers, by when the spending has halved
_MARGIN = 1.5  # on a trial's expected cost, since trials go where the models know least
_LOG_SCALES = -16, 4  # of the chances: from next to nobody, to the most share for every menu


def design_lottery(
    objective: PessimisticObjective,
    selection: Selection,
    exploration: float,
    evidence: float,
    rng: np.random.Generator,
) -> Lottery | None:
    """Give half the budget to menus that may beat the policy's, and half to random ones.

    The first kind settles doubt that the models know of. The second tries both arms everywhere, and
    shows where the models are sure but wrong. ``evidence`` counts people who had such offers.
    """
    worth = selection.information + _BLIND_WORTH * objective.untried.mean() * selection.stake
    wanted = exploration * max(worth / (1 + evidence / _HALVING), _LEAST_SPENT * selection.stake)
    if (budget := min(wanted, selection.room / _MARGIN)) <= 0:
        return None
    policy = selection.policy
    objective = objective[:_PEOPLE].drawn().priced(selection.prices, policy)
    members = one_hot(policy.picks(objective.people), policy.menus.shape[1]) / len(objective)
    menus = np.hstack([policy.constraints.random_offers(_RANDOM_MENUS, rng), selection.rivals])
    cost, doubt = _cost_and_doubt(objective, menus, members)
    sizes, price = members.sum(axis=1), cost + budget / _MOST_SHARE  # a place has a price too
    promise = (doubt / price) ** 2
    rivals = _RANDOM_MENUS + np.argsort(-sizes @ promise[:, _RANDOM_MENUS:])[:_RIVAL_MENUS]
    pools = (np.arange(_RANDOM_MENUS), 1 / price), (rivals, promise)
    chances = [_spread(odds[:, pool], cost[:, pool], sizes, budget / 2) for pool, odds in pools]
    return Lottery(menus[:, np.r_[:_RANDOM_MENUS, rivals]], np.hstack(chances))


def _cost_and_doubt(
    objective: PessimisticObjective, menus: Array, members: Array
) -> tuple[Array, Array]:
    """Give what each trial plausibly costs those with each menu, and its error; shape (M, T).

    A menu that none of these people has is priced like the others.
    """
    gains, blind = objective.gains(menus), objective.blind_changes(menus) / len(menus)
    weights = members + TINY * members.sum(axis=0)
    weights = weights / weights.sum(axis=1, keepdims=True)
    doubt = np.linalg.norm(gains.errors @ weights.T, axis=0).T + weights @ np.abs(blind.T)
    return np.maximum(-weights @ gains.mean.T, 0) + doubt, doubt


def _spread(odds: Array, cost: Array, sizes: Array, budget: float) -> Array:
    """Make chances in proportion to ``odds``, as large as the budget and the share allow."""
    totals = odds.sum(axis=1, keepdims=True) + TINY

    def chances(log_scale: float) -> Array:
        return odds * np.minimum(np.exp(log_scale) / (sizes @ totals), _MOST_SHARE / 2 / totals)

    def affordable(log_scale: float) -> bool:
        return bool(sizes @ (chances(log_scale) * cost).sum(axis=1) <= budget)

    return chances(bisect(affordable, *_LOG_SCALES)[0])
