"""Vary a policy's offers at random, person by person."""

from dataclasses import replace
from typing import Any

import numpy as np

from ._policy import Policy
from ._rules import Rules
from ._typing import Array


def pilot(offers: Array, policy: Any, explore: float, rng: np.random.Generator) -> Array:
    """Blend offers of shape (K, n) with random ones, by weights that average ``explore``."""
    n_levels, n_people = offers.shape
    rules, room = (
        (policy.rules, policy.pilot_share)
        if isinstance(policy, Policy)
        else (Rules(np.empty(0)), 1)
    )
    rules = replace(rules, groups=np.arange(n_levels))
    others = rules.random_offers(n_people, rng) * (rng.random(n_people) < room)
    # A slight blend gives everyone overlap. A cap is only known to hold for whole swaps.
    least = 0 if rules.binary or rules.max_treated is not None else explore / 4
    swapped = rng.random(n_people) < (explore - least) / (1 - least)
    return rules.blend(offers, others, np.where(swapped, 1.0, least))
