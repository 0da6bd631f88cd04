"""Choose the policy that does best against the fitted models."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._io.encoder import clip_features
from .._policies.network import Policy
from .assignment import fit_assignment
from .cap import shadow_price
from .menus import find_menus, polish
from .objective import PessimisticObjective
from .state import Settings


class Choice(NamedTuple):
    """A policy, and how sure we are of it.

    ``doubt`` is what knowing the truth would add, and ``error`` the standard error of the value;
    both are shares of that value.
    """

    policy: Policy
    doubt: float
    error: float
    gradient_norm: float


def choose(
    objective: PessimisticObjective,
    incumbent: Policy | None,
    cap: float | None,
    settings: Settings,
    rng: np.random.Generator,
) -> Choice:
    """Plan afresh, and keep the incumbent if it does better for people not planned on."""
    constraints, price = settings.constraints, 0.0
    if incumbent is not None and incumbent.menus is not None:
        objective = objective.against(incumbent.menus, incumbent.picks(objective.best.features))
    menus, doubt = find_menus(objective, constraints, incumbent.menus if incumbent else None, rng)
    if cap is not None and (price := shadow_price(objective, menus, cap)):
        menus = np.hstack(
            [find_menus(objective.priced(price), constraints, menus, rng)[0], menus[:, 1:8]]
        )
        price = shadow_price(objective, menus, cap)
    objective, n_tested = objective.priced(price), len(objective) // 8
    validation, training = objective[: n_tested or None], objective[n_tested:]
    table = training.table(menus)
    fresh = Policy(
        constraints,
        fit_assignment(clip_features(training.best.features), table, doubt, settings, rng),
        menus,
    )
    tuned, slope = polish(training, menus, fresh.picks(training.best.features), constraints, rng)
    rivals = [
        replace(fresh, menus=tuned),
        fresh,
        *([incumbent] if incumbent and cap is None else []),
    ]
    best = max(rivals, key=lambda policy: _worth(policy, validation))
    errors = validation.against(menus, fresh.picks(validation.best.features)).incumbent.mean(axis=1)
    stake = max(float(np.mean(table.max(axis=0) - table[0])), 0.05)
    return Choice(
        best, doubt / stake, float(np.sqrt(np.mean(errors**2))) / stake, slope * objective.unit
    )


def _worth(policy: Policy, objective: PessimisticObjective) -> float:
    assert policy.menus is not None
    picks = policy.picks(objective.best.features)
    return float(objective.table(policy.menus)[picks, np.arange(len(picks))].mean())
