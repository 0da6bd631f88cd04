"""What the default solver maximises: value, less a margin for what the log leaves in doubt."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._core.sample import People
from .._estimation.forecast import Forecast
from .._estimation.overlap import Overlap
from .._estimation.value_model import ValueModel
from .._numerics.gaussian import DRAW_SCALE, errors
from .._typing import Array, Traced

# Standard errors taken off each value, and off its difference from the incumbent's.
_CAUTION, _LOYALTY = 0.15, 0.3
_COSTLIER_CHANCE = 0.7  # a cost fitted just past the evidence is probably too low
_THRIFT = 0.003  # a nominal price, which removes offers that nobody is expected to take
_TETHER = 10.0
_TRIAL_OFFER = 0.1


class ValueDraws(NamedTuple):
    """Tables of shape (n_menus, n): at each draw, and if unobserved moves cost more."""

    costlier: Array
    draws: Array

    @property
    def errors(self) -> Array:
        """Draws of the error in each value."""
        drawn, half_lost = errors(self.draws), (self.costlier - self.draws[:1]) / 2
        return np.concatenate([drawn, len(drawn) ** 0.5 * half_lost])

    def value_of_information(self, picks: Array) -> float:
        """Estimate how much better one could do than these picks by knowing the truth."""
        tables = np.concatenate([self.costlier[None], self.draws])
        regrets = (tables.max(axis=1) - tables[:, picks, np.arange(len(picks))]).mean(axis=1)
        costlier, best, drawn = regrets[0], regrets[1], regrets[2:].mean()
        # Regret grows as the square of the error, and a draw is only part of one.
        return float(max(drawn - best, 0) / DRAW_SCALE**2 + (costlier + best) / 2)


@dataclass(frozen=True)
class PessimisticObjective:
    """Forecasts for some people, in units of the typical stake.

    Where the log has never tried an arm, ``tether`` pulls the offer to ``anchor``: the usual one,
    slightly varied. ``incumbent`` holds the errors in each person's value under the policy now
    in force.
    """

    people: People
    best: Forecast
    draws: list[Forecast]
    tether: Array
    anchor: Array
    incumbent: Array
    unit: float

    @classmethod
    def of(
        cls,
        model: ValueModel,
        overlap: Overlap,
        people: People,
        exploration: float,
        rng: np.random.Generator,
    ) -> "PessimisticObjective":
        """Forecast for ``people``."""
        n_levels = model.problem.n_levels
        best, draws = model.draws(people, max(3, 64 // n_levels**2), rng)
        doubt = errors(np.array([draw.gain[0, :, :256] for draw in draws]))
        unit = float(max(np.abs(best.gain).mean(), np.abs(doubt).mean()))
        draws = [_standardised(draw, unit) for draw in draws]
        untried = overlap.untried(people.features, n_levels).any(axis=0)
        trial, anchor = _TRIAL_OFFER * min(exploration, 1), np.zeros(untried.shape)
        if untried.any():
            usual = overlap.usual(people.features)
            anchor = np.clip(usual.round() if overlap.has_outcomes else usual, trial, 1 - trial)
        best, incumbent = draws[0].responding(best.response), np.zeros((1, len(people)), np.float32)
        return cls(people, best, draws, np.where(untried, _TETHER, 0), anchor, incumbent, unit)

    def __len__(self) -> int:
        return len(self.best)

    def __getitem__(self, rows: slice) -> "PessimisticObjective":
        tether, anchor, incumbent = (a[:, rows] for a in (self.tether, self.anchor, self.incumbent))
        forecasts = self.best[rows], [draw[rows] for draw in self.draws]
        return PessimisticObjective(
            self.people[rows], *forecasts, tether, anchor, incumbent, self.unit
        )

    def against(self, menus: Array, picks: Array) -> "PessimisticObjective":
        """Make a change from these picks prove itself beyond the doubt in the comparison."""
        drawn = self.value_draws(menus).errors
        return replace(self, incumbent=drawn[:, picks, np.arange(len(self))])

    def priced(self, price: float) -> "PessimisticObjective":
        """Charge for each treatment, to ration them."""
        draws = [draw.priced(price) for draw in self.draws]
        return replace(self, best=self.best.priced(price), draws=draws)

    def unmoved(self) -> "PessimisticObjective":
        """Assume that nobody responds."""
        return replace(self, best=self.best.unmoved(), draws=[d.unmoved() for d in self.draws])

    def smooth_values(self, offers: Traced, rows: Array, sharpness: float) -> Traced:
        """Value some people's offers, with choices no sharper than given."""
        forecast = self.best[rows]
        forecast = forecast.responding(forecast.response.smoothed(sharpness))
        values = forecast.values(offers) - offers.sum(axis=0) * (_THRIFT / len(self.anchor))
        if not self.tether.any():
            return values
        return values - (self.tether[:, rows] * (offers - self.anchor[:, rows]) ** 2).sum(axis=0)

    def plain_rewards(self, menus: Array) -> Array:
        """Value every menu for every person under the best forecast; shape (n_menus, n)."""
        return self.best.menu_values(menus) - self._penalties(menus)

    def value_draws(self, menus: Array) -> ValueDraws:
        """Value every menu for every person under every draw."""
        centre = self.draws[0]
        forecasts = centre.responding(centre.response.costlier()), *self.draws
        tables = np.array([f.menu_values(menus) for f in forecasts]) - self._penalties(menus)
        return ValueDraws(tables[0], tables[1:])

    def rewards(self, menus: Array, draws: ValueDraws | None = None) -> Array:
        """Give the pessimistic value of every menu for every person; shape (n_menus, n)."""
        draws = draws or self.value_draws(menus)
        drawn = draws.errors
        margin = _CAUTION * np.linalg.norm(drawn, axis=0)
        margin += _LOYALTY * np.linalg.norm(drawn - self.incumbent[:, None], axis=0)
        shortfall = _COSTLIER_CHANCE * (draws.draws[0] - draws.costlier)
        return self.plain_rewards(menus) - shortfall - margin / np.sqrt(len(drawn))

    def _penalties(self, menus: Array) -> Array:
        """Give the penalties of ``smooth_values`` for every menu and person."""
        thrift = _THRIFT * menus.mean(axis=0, dtype=np.float32)[:, None]
        if not self.tether.any():
            return thrift
        pull = self.tether * self.anchor
        return thrift + menus.T**2 @ self.tether - 2 * menus.T @ pull + (pull * self.anchor).sum(0)


def _standardised(forecast: Forecast, unit: float) -> Forecast:
    """Change the unit, and drop the part of the baseline that no offer can alter."""
    baseline = forecast.baseline
    if baseline is not None:
        staying = (forecast.response.start * baseline.diagonal().T).sum(axis=0)
        baseline = ((baseline - staying) / unit).astype(np.float32)
    return replace(forecast, gain=(forecast.gain / unit).astype(np.float32), baseline=baseline)
