"""What the default solver maximises: value, less a margin for what the log leaves in doubt."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._core.sample import People
from .._estimation.overlap import Overlap
from .._estimation.value_model import Forecast, ValueModel
from .._numerics.gaussian import DRAW_SCALE, errors
from .._typing import Array, Traced

# Standard errors taken off each value, and off its difference from the incumbent's.
_CAUTION, _LOYALTY = 0.15, 0.3
_THRIFT = 0.003  # a nominal price, which removes offers that nobody is expected to take
_TETHER = 10.0
_TRIAL_OFFER = 0.1


class ValueDraws(NamedTuple):
    """Tables of shape (n_menus, n): if unwitnessed moves are dearer, and at each probe."""

    dearer: Array
    probed: Array

    @property
    def expected(self) -> Array:
        """The values, given that a cost fitted just past the evidence is probably too low."""
        return 0.7 * self.dearer + 0.3 * self.probed[0]

    @property
    def errors(self) -> Array:
        """Draws of the error in each value."""
        drawn, half_lost = errors(self.probed), (self.dearer - self.probed[:1]) / 2
        return np.concatenate([drawn, len(drawn) ** 0.5 * half_lost])

    def doubt(self, picks: Array) -> float:
        """Estimate how much better one could do than these picks by knowing the truth."""
        tables = np.concatenate([self.dearer[None], self.probed])
        regrets = (tables.max(axis=1) - tables[:, picks, np.arange(len(picks))]).mean(axis=1)
        dearer, best, probed = regrets[0], regrets[1], regrets[2:].mean()
        # Regret grows as the square of the error, and a probe is only part of one.
        return float(max(probed - best, 0) / DRAW_SCALE**2 + (dearer + best) / 2)


@dataclass(frozen=True)
class PessimisticObjective:
    """Forecasts for some people, in units of the typical stake.

    ``best`` uses the likeliest models and ``draws`` probe their posterior. Where the log has
    never tried an arm, ``tether`` pulls the offer to ``anchor``: the usual one, slightly varied.
    ``incumbent`` holds the errors in each person's value under the policy now in force.
    """

    best: Forecast
    draws: list[Forecast]
    tether: Array
    anchor: Array
    incumbent: Array
    unit: float

    @classmethod
    def of(
        cls,
        models: ValueModel,
        overlap: Overlap,
        people: People,
        exploration: float,
        rng: np.random.Generator,
    ) -> "PessimisticObjective":
        """Forecast for ``people``."""
        n_pairs = max(3, 64 // models.effects.linear.n_levels**2)
        forecasts = models.forecasts(people, n_pairs, rng)
        doubt = errors(np.array([forecast.gain[0, :, :256] for forecast in forecasts]))
        unit = float(max(np.abs(forecasts[0].gain).mean(), np.abs(doubt).mean()))
        best, *draws = [_standardised(forecast, unit) for forecast in forecasts]
        untried = overlap.untried(people.features, len(best.gain)).any(axis=0)
        trial = _TRIAL_OFFER * min(exploration, 1)
        anchor = np.zeros(untried.shape)
        if untried.any():
            usual = overlap.usual(people.features)
            anchor = np.clip(usual.round() if overlap.has_outcomes else usual, trial, 1 - trial)
        draws, tether = [draw.by_mixture() for draw in draws], np.where(untried, _TETHER, 0)
        return cls(best, draws, tether, anchor, np.zeros((1, len(people)), np.float32), unit)

    def __len__(self) -> int:
        return len(self.best)

    def __getitem__(self, rows: slice) -> "PessimisticObjective":
        tether, anchor, incumbent = (a[:, rows] for a in (self.tether, self.anchor, self.incumbent))
        draws = [draw[rows] for draw in self.draws]
        return PessimisticObjective(self.best[rows], draws, tether, anchor, incumbent, self.unit)

    def against(self, menus: Array, picks: Array) -> "PessimisticObjective":
        """Make a change from these picks prove itself beyond the doubt in the comparison."""
        return replace(
            self, incumbent=self.value_draws(menus).errors[:, picks, np.arange(len(self))]
        )

    def priced(self, price: float) -> "PessimisticObjective":
        """Charge for each treatment, to ration them."""
        return replace(
            self, best=self.best.priced(price), draws=[d.priced(price) for d in self.draws]
        )

    def unmoved(self) -> "PessimisticObjective":
        """Assume that nobody responds."""

        def frozen(forecast: Forecast) -> Forecast:
            rates = np.full_like(forecast.logit.rates, 1e6)
            return replace(forecast.by_mixture(), logit=replace(forecast.logit, rates=rates))

        return replace(self, best=frozen(self.best), draws=[frozen(draw) for draw in self.draws])

    def sample(self, offers: Traced, rows: Array, draw: int, sharpness: float) -> Traced:
        """Value some people's offers under one draw, with choices no sharper than given."""
        forecast = self.draws[draw % len(self.draws)][rows]
        forecast = replace(
            forecast, response=self.best.response, logit=forecast.logit.softened(sharpness)
        )
        values = forecast.values(offers) - offers.sum(axis=0) * (_THRIFT / len(self.anchor))
        if not self.tether.any():
            return values
        return values - (self.tether[:, rows] * (offers - self.anchor[:, rows]) ** 2).sum(axis=0)

    def plain_table(self, menus: Array) -> Array:
        """Value every menu for every person under the likeliest mixture; shape (n_menus, n)."""
        return self.best.menu_values(menus) - self._strain(menus)

    def _strain(self, menus: Array) -> Array:
        """Give the penalties of ``sample`` for every menu and person."""
        strain = _THRIFT * menus.mean(axis=0, dtype=np.float32)[:, None]
        if not self.tether.any():
            return strain
        pull = self.tether * self.anchor
        return strain + menus.T**2 @ self.tether - 2 * menus.T @ pull + (pull * self.anchor).sum(0)

    def value_draws(self, menus: Array) -> ValueDraws:
        """Value every menu for every person under every probe."""
        forecasts = (self.best.dearer(), self.best, *self.draws)
        tables = np.array([forecast.menu_values(menus) for forecast in forecasts])
        tables = tables - self._strain(menus)
        return ValueDraws(tables[0], tables[1:])

    def cautious(self, appraisal: ValueDraws) -> Array:
        """Take a margin for their likely error off the values."""
        table, errors = appraisal.expected, appraisal.errors
        paired = errors - self.incumbent[:, None]
        margin = _CAUTION * np.linalg.norm(errors, axis=0) + _LOYALTY * np.linalg.norm(
            paired, axis=0
        )
        return table - margin / np.sqrt(len(errors))

    def table(self, menus: Array) -> Array:
        """Give the cautious value of every menu for every person; shape (n_menus, n)."""
        table = self.cautious(self.value_draws(menus))
        if self.best.response.override is not None:
            ones = np.ones(len(self))
            table += [self.best.values(np.outer(menu, ones)) for menu in menus.T]
            table -= self.best.menu_values(menus)
        return table


def _standardised(forecast: Forecast, unit: float) -> Forecast:
    """Change the unit, and drop the part of the baseline that no offer can alter."""
    baseline = forecast.baseline
    if baseline is not None:
        staying = (forecast.logit.start * baseline.diagonal().T).sum(axis=0)
        baseline = ((baseline - staying) / unit).astype(np.float32)
    return replace(forecast, gain=(forecast.gain / unit).astype(np.float32), baseline=baseline)
