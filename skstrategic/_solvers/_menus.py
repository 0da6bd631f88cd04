"""Find a few menus of offers, among which everyone has one that is nearly their best."""

from itertools import product

import numpy as np

from .. import autodiff as ad
from .._levels import one_hot
from .._network import Adam, norm
from .._rules import Rules
from .._typing import Array, Traced
from ..behavior._mixture import SHARPEST
from ._outlook import Outlook

_MOST_MENUS = 40
_PIONEERS = 128
_SCREENED = 768
_ANNEALING = list(zip(np.geomspace(0.07, 0.01, 20), np.geomspace(12, 120, 20)))
_LEVEL = 1e-3  # a slope too slight to follow
_WORTHWHILE = 1e-4  # the least gain, in typical stakes, for which a menu is added


def find_menus(
    outlook: Outlook, rules: Rules, known: Array | None, rng: np.random.Generator
) -> tuple[Array, float]:
    """Return menus of shape (K, n_menus), and what the doubt in the models costs in value.

    Gradients alone get stuck, as a staircase and a single step are separate peaks. So a few
    people each climb from the best of many simple shapes, and their results join the candidates.
    """
    pioneers = outlook[:_PIONEERS]
    shapes = _distinct(rules.enforce(_shapes(pioneers, rules)))
    ranked = np.argsort(-pioneers.plain_table(shapes), axis=0)
    found = [shapes[:, np.union1d(0, ranked[:3])], *([] if known is None else [known])]
    if not rules.binary:
        # Half start from their best shape, and the rest from a runner-up.
        rank = np.minimum(rng.geometric(0.5, len(pioneers)) ** 2, len(ranked)) - 1
        everyone = np.arange(len(pioneers))
        climbed = climb(
            pioneers, shapes[:, ranked[rank, everyone]], everyone, rules, _ANNEALING, rng
        )[0]
        found += [np.maximum.accumulate(climbed), climbed]
    candidates = _distinct(np.hstack(found))
    screened = outlook[:_SCREENED]
    appraisal = screened.appraise(candidates)
    table, some = screened.cautious(appraisal), outlook[: 2 * _SCREENED]
    menus, doubt = candidates[:, _cover(table)], appraisal.doubt(table.argmax(axis=0))
    # Gradients know nothing of caution, so the tuned menus must beat the ones they came from.
    tuned = polish(some, menus, some.table(menus).argmax(axis=0), rules, rng)[0]
    menus = _distinct(np.hstack([menus, tuned]))
    return menus[:, _cover(some.table(menus))], doubt


def polish(
    outlook: Outlook, menus: Array, chosen: Array, rules: Rules, rng: np.random.Generator
) -> tuple[Array, float]:
    """Tune each menu to the people who get it; also give the size of the last gradient."""
    rates = np.zeros(1) if rules.binary else np.geomspace(0.025, 0.004, 18)
    tuned, slope = climb(outlook, menus, chosen, rules, [(rate, SHARPEST) for rate in rates], rng)
    return np.hstack([menus[:, :1], tuned[:, 1:]]), slope  # the first menu stays empty


def climb(
    outlook: Outlook,
    menus: Array,
    chosen: Array,
    rules: Rules,
    schedule: list[tuple[float, float]],
    rng: np.random.Generator,
) -> tuple[Array, float]:
    """Ascend the value, one step for each pair of a learning rate and a sharpness."""
    optimiser, size = Adam(memory=0.9), min(len(chosen), 512)
    for draw, (rate, sharpness) in enumerate(schedule):
        rows = rng.choice(len(chosen), size, replace=False)
        who = one_hot(chosen[rows], menus.shape[1])

        def value(
            menus: Traced,
            rows: Array = rows,
            who: Array = who,
            draw: int = draw,
            sharpness: float = sharpness,
        ) -> Traced:
            return outlook.sample(menus @ who, rows, draw, sharpness).mean()

        _, (gradient,) = ad.value_and_grad(value, menus)
        gradient = gradient * ((menus > 0) | (gradient > 0)) * ((menus < 1) | (gradient < 0))
        if sharpness == SHARPEST and norm([gradient]) < _LEVEL:
            break
        menus = rules.enforce(optimiser.step([menus], [gradient], rate)[0])
    return menus, norm([gradient])


def _shapes(outlook: Outlook, rules: Rules) -> Array:
    """List nothing, the cutoffs, and for each level a spike, steps, and slopes around it.

    The slopes follow the fitted costs: a gentle one deters moving and a steep one rewards it.
    """
    n_levels, gain = len(rules.groups), outlook.best.gain.diagonal().T
    tops = np.unique(np.r_[np.linspace(0, n_levels - 1, 10).round().astype(int), rules.firsts[:10]])
    above, cost = np.arange(n_levels)[:, None] - tops, outlook.best.choosers.cost[:, tops, 0]
    shapes = [np.zeros((n_levels, 1)), gain > 0, gain == gain.max(axis=0), above <= 0]
    for height, steepness in product([1, 0.75, 0.5, 0.25], [0.65, 1.3, 2, 1e3]):
        slopes = height - steepness * cost
        shapes += [slopes, np.where(above > 0, height, slopes)]
    shapes.append(np.where(outlook.tether, outlook.anchor, gain > 0))
    if rules.binary and len(rules.firsts) <= 7:
        shapes.append(np.array(list(product([0, 1], repeat=len(rules.firsts)))).T[rules.groups])
    return np.hstack([*shapes, above == 0, above >= 0])


def _distinct(menus: Array) -> Array:
    """Drop near copies, keeping the order."""
    return menus[:, np.sort(np.unique((menus * 50).round(), axis=1, return_index=True)[1])]


def _cover(table: Array) -> list[int]:
    """Start from offering nothing, and keep adding the menu that adds most."""
    chosen, best = [0], table[0]
    while len(chosen) < _MOST_MENUS:
        gains = np.maximum(table - best, 0).mean(axis=1)
        if gains.max() < _WORTHWHILE:
            break
        chosen.append(int(gains.argmax()))
        best = np.maximum(best, table[chosen[-1]])
    return chosen
