"""Find a few menus of offers, among which everyone has one that is nearly their best."""

from itertools import product

import numpy as np

from .. import autodiff as ad
from .._levels import one_hot
from .._network import Adam, norm
from .._rules import Rules
from .._typing import Array, Traced
from ..behavior._mixture import SHARPEST
from ._outlook import Outlook, cautious

_MOST_MENUS = 40
_PIONEERS = 128
_SCREENED = 768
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
    candidates = _distinct(rules.enforce(_shapes(pioneers, rules, known)))
    if not rules.binary:
        starts = candidates[:, _starting_shapes(pioneers, candidates, rng)]
        climbed = climb(pioneers, starts, np.arange(len(pioneers)), rules, _annealing(24), rng)[0]
        candidates = _distinct(np.hstack([candidates, climbed]))
    values, errors = outlook[:_SCREENED].appraise(candidates)
    table = cautious(values, errors)
    best_if_known = (values + np.concatenate([errors, -errors])).max(axis=1)
    doubt = float(best_if_known.mean() - values.max(axis=0).mean())
    menus = candidates[:, _cover(table)]
    some = outlook[: 3 * _SCREENED]
    return polish(some, menus, some.table(menus).argmax(axis=0), rules, rng)[0], doubt


def polish(
    outlook: Outlook, menus: Array, chosen: Array, rules: Rules, rng: np.random.Generator
) -> tuple[Array, float]:
    """Tune each menu to the people who get it; also give the size of the last gradient."""
    rates = np.zeros(1) if rules.binary else np.geomspace(0.025, 0.004, 18)
    return climb(outlook, menus, chosen, rules, [(rate, SHARPEST) for rate in rates], rng)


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


def _annealing(steps: int) -> list[tuple[float, float]]:
    return list(zip(np.geomspace(0.1, 0.01, steps), np.geomspace(8, 120, steps)))


def _shapes(outlook: Outlook, rules: Rules, known: Array | None) -> Array:
    """List nothing, cutoffs, and steps, spikes, ramps and peaks at each level."""
    n_levels = len(rules.groups)
    gain = outlook.best.gain.diagonal().T
    tops = np.unique(np.r_[np.linspace(0, n_levels - 1, 10).round(), rules.firsts[:10]])
    distance = np.arange(n_levels)[:, None] - tops
    shapes = [np.zeros((n_levels, 1)), gain > 0, (gain == gain.max(axis=0)), distance <= 0]
    for width in np.unique([1, 2, (n_levels + 1) // 2, n_levels - 1]):
        shapes += [1 - np.abs(distance) / width, 1 + np.minimum(distance, 0) / width]
    shapes += [0.5 * (distance == 0), 0.5 * (distance >= 0)]
    if outlook.tether.any():
        shapes.append(np.where(outlook.tether, outlook.anchor, gain > 0))
    if rules.binary and len(rules.firsts) <= 7:
        shapes.append(np.array(list(product([0, 1], repeat=len(rules.firsts)))).T[rules.groups])
    return np.hstack(shapes if known is None else [*shapes, known])


def _starting_shapes(outlook: Outlook, shapes: Array, rng: np.random.Generator) -> Array:
    """Start half the pioneers from their best shape, and the rest from a runner-up."""
    ranked = np.argsort(-outlook.appraise(shapes)[0], axis=0)
    rank = np.minimum(rng.geometric(0.5, len(outlook)) ** 2 - 1, len(ranked) - 1)
    return ranked[rank, np.arange(len(outlook))]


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
