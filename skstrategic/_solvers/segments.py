"""Tune menus to people who keep the menu that they were given."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from .. import autodiff as ad
from .._core.constraints import Constraints
from .._core.interfaces import SHARPEST
from .._estimation.forecast import Forecast
from .._numerics.optimizers import SHORT_MEMORY, Adam, norm
from .._typing import Array, Traced
from .coordinate import Rewards, coordinate_ascent

_BATCH, _SLOW_BATCH = 512, 128
_FLAT = 1e-3  # a slope too slight to follow


@dataclass(frozen=True)
class Segments:
    """A ``forecast`` of some people, or of stand-ins for ``size`` of them, and each one's menu.

    Moving an offer from its ``anchor`` costs its ``stiffness`` times the square; both are (K, M).
    """

    forecast: Forecast
    members: Array  # (M, n), one-hot
    size: int
    stiffness: Array
    anchor: Array

    def ascended(
        self,
        menus: Array,
        constraints: Constraints,
        schedule: list[tuple[float, float]],
        rng: np.random.Generator,
    ) -> tuple[Array, float]:
        """Take a projected step for each learning rate and sharpness; also give the last slope."""
        optimizer = Adam(SHORT_MEMORY)
        for rate, sharpness in schedule:
            _, (gradient,) = ad.value_and_grad(partial(self._value, sharpness, rng), menus)
            gradient = gradient - 2 * self.stiffness * (menus - self.anchor)
            gradient = gradient * ((menus > 0) | (gradient > 0)) * ((menus < 1) | (gradient < 0))
            if sharpness == SHARPEST and norm([gradient]) < _FLAT:
                break
            menus = constraints.project(optimizer.step([menus], [gradient], rate)[0])
        return menus, norm([gradient])

    def optimised(self, menus: Array, constraints: Constraints) -> Array:
        """Set one offer at a time to its best value, for an exact response."""
        gain, baseline = self.forecast.gain.astype(float), self.forecast.baseline
        baseline = np.zeros_like(gain) if baseline is None else baseline
        rewards = Rewards(gain / self.size, baseline / self.size, self.stiffness, self.anchor)
        return coordinate_ascent(menus, self.forecast.response.move_cost, rewards, constraints)

    def _value(self, sharpness: float, rng: np.random.Generator, menus: Traced) -> Traced:
        """Give the mean value, by a random batch where there are many people."""
        forecast, members = self.forecast, self.members
        most = _SLOW_BATCH if forecast.response.slow else _BATCH
        if len(forecast) > most:
            rows = rng.choice(len(forecast), most, replace=False)
            forecast, members = forecast[rows], members[:, rows]
        forecast = forecast.responding(forecast.response.smoothed(sharpness))
        return forecast.assigned_values(menus, members).mean() * (len(self.forecast) / self.size)
