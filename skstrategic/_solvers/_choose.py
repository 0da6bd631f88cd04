"""Choose the policy that does best against the fitted models."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._features import tame
from .._policy import Policy
from ._base import Settings
from ._cap import shadow_price
from ._gate import fit_gate
from ._menus import find_menus, polish
from ._outlook import Outlook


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
    outlook: Outlook,
    incumbent: Policy | None,
    cap: float | None,
    settings: Settings,
    rng: np.random.Generator,
) -> Choice:
    """Plan afresh, and keep the incumbent if it does better for people not planned on."""
    rules, price = settings.rules, 0.0
    if incumbent is not None and incumbent.menus is not None:
        outlook = outlook.against(incumbent.menus, incumbent.picks(outlook.best.features))
    menus, doubt = find_menus(outlook, rules, incumbent.menus if incumbent else None, rng)
    if cap is not None and (price := shadow_price(outlook, menus, cap)):
        menus = np.hstack([find_menus(outlook.priced(price), rules, menus, rng)[0], menus[:, 1:8]])
        price = shadow_price(outlook, menus, cap)
    outlook, n_tested = outlook.priced(price), len(outlook) // 8
    tested, taught = outlook[: n_tested or None], outlook[n_tested:]
    table = taught.table(menus)
    fresh = Policy(rules, fit_gate(tame(taught.best.features), table, doubt, settings, rng), menus)
    tuned, slope = polish(taught, menus, fresh.picks(taught.best.features), rules, rng)
    rivals = [
        replace(fresh, menus=tuned),
        fresh,
        *([incumbent] if incumbent and cap is None else []),
    ]
    best = max(rivals, key=lambda policy: _worth(policy, tested))
    errors = tested.against(menus, fresh.picks(tested.best.features)).incumbent.mean(axis=1)
    stake = max(float(np.mean(table.max(axis=0) - table[0])), 0.05)
    return Choice(
        best, doubt / stake, float(np.sqrt(np.mean(errors**2))) / stake, slope * outlook.unit
    )


def _worth(policy: Policy, outlook: Outlook) -> float:
    assert policy.menus is not None
    picks = policy.picks(outlook.best.features)
    return float(outlook.table(policy.menus)[picks, np.arange(len(picks))].mean())
