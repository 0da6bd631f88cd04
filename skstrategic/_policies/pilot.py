"""Vary a policy's offers at random, person by person."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._core.constraints import Constraints
from .._typing import Array
from .published import PublishedPolicy


def pilot(offers: Array, policy: Any, explore: float, rng: np.random.Generator) -> Array:
    """Blend offers of shape (K, n) with random ones, by weights that average ``explore``."""
    n_levels, n_people = offers.shape
    constraints, room = (
        (policy.constraints, policy.pilot_share)
        if isinstance(policy, PublishedPolicy)
        else (Constraints(np.empty(0)), 1)
    )
    constraints = replace(constraints, groups=np.arange(n_levels))
    others = constraints.random_offers(n_people, rng) * (rng.random(n_people) < room)
    # A slight blend gives everyone overlap. A cap is only known to hold for whole swaps.
    least = 0 if constraints.binary or constraints.max_treated is not None else explore / 4
    swapped = rng.random(n_people) < (explore - least) / (1 - least)
    return constraints.blend(offers, others, np.where(swapped, 1.0, least))
