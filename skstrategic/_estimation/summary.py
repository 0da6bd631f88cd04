"""Sum up a forecast for ``history_``."""

import numpy as np

from .._typing import Array
from .forecast import Forecast

_FEWEST_MOVED = 0.01  # as a share of people, for the share faked to mean anything


def summary(offers: Array, forecast: Forecast, costs: Array, eligible: float) -> dict[str, float]:
    """Describe offers to the people forecast, who stand for the share that is ``eligible``."""
    transitions, value = forecast.transitions(offers), forecast.values(offers).mean()
    if eligible < 1:
        value = eligible * value + (1 - eligible) * forecast.values(0 * offers).mean()
    treated = (transitions.sum(axis=0) * offers).sum(axis=0)
    return {
        "value": value,
        "share_treated": eligible * treated.mean(),
        "spending": eligible * np.mean(treated * costs),
        "share_moved": eligible * (1 - transitions.trace().mean()),
        "faking_share": _faking_share(transitions, forecast.gain),
    }


def _faking_share(transitions: Array, gain: Array) -> float:
    """Give the part of the change in effect that movers appear to make, but do not."""
    non_mover = gain.diagonal().T
    apparent, real = non_mover - non_mover[:, None], gain - non_mover[:, None]
    flat = np.allclose(non_mover, non_mover[0], atol=0)
    if flat or 1 - transitions.trace().mean() < _FEWEST_MOVED:
        return np.nan
    kept = np.sum(transitions * apparent * real) / np.sum(transitions * apparent**2)
    return float(np.clip(1 - kept, 0, 1))
