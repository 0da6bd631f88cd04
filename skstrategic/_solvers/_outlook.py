"""What the default solver maximises: value, less a margin for what the log leaves in doubt."""

from dataclasses import dataclass, replace

import numpy as np

from .._bayes import errors
from .._rows import People
from .._support import Support
from .._typing import Array, Traced
from .._value import Forecast, Models

_CAUTION = 0.75  # standard deviations of the posterior taken off each value
_TETHER = 10.0
_TRIAL_OFFER = 0.1


@dataclass(frozen=True)
class Outlook:
    """Forecasts for some people, in units of the typical stake.

    ``best`` uses the likeliest models and ``draws`` probe their posterior. Where the log has
    never tried an arm, ``tether`` pulls the offer to ``anchor``: the usual one, slightly varied.
    """

    best: Forecast
    draws: list[Forecast]
    tether: Array
    anchor: Array
    unit: float

    @classmethod
    def of(
        cls,
        models: Models,
        support: Support,
        people: People,
        exploration: float,
        rng: np.random.Generator,
    ) -> "Outlook":
        """Forecast for ``people``."""
        n_pairs = max(3, 64 // models.effects.linear.n_levels**2)
        forecasts = models.forecasts(people, n_pairs, rng)
        unit = max(float(np.abs(forecasts[0].gain).mean()), 1e-3 * models.effects.scale)
        best, *draws = [_standardised(forecast, unit) for forecast in forecasts]
        untried = support.untried(people.features, len(best.gain))
        trial = _TRIAL_OFFER * min(exploration, 1)
        anchor = np.zeros(untried.shape)
        if untried.any():
            usual = support.usual(people.features)
            anchor = np.clip(usual.round() if support.has_outcomes else usual, trial, 1 - trial)
        return cls(best, [draw.by_mixture() for draw in draws], _TETHER * untried, anchor, unit)

    def __len__(self) -> int:
        return len(self.best)

    def __getitem__(self, rows: slice) -> "Outlook":
        draws = [draw[rows] for draw in self.draws]
        return Outlook(
            self.best[rows], draws, self.tether[:, rows], self.anchor[:, rows], self.unit
        )

    def priced(self, price: float) -> "Outlook":
        """Charge for each treatment, to ration them."""
        return replace(
            self, best=self.best.priced(price), draws=[d.priced(price) for d in self.draws]
        )

    def unmoved(self) -> "Outlook":
        """Assume that nobody responds."""

        def frozen(forecast: Forecast) -> Forecast:
            rates = np.full_like(forecast.choosers.rates, 1e6)
            return replace(forecast.by_mixture(), choosers=replace(forecast.choosers, rates=rates))

        return replace(self, best=frozen(self.best), draws=[frozen(draw) for draw in self.draws])

    def sample(self, offers: Traced, rows: Array, draw: int, sharpness: float) -> Traced:
        """Value some people's offers under one draw, with choices no sharper than given."""
        forecast = self.draws[draw % len(self.draws)][rows]
        forecast = replace(
            forecast, response=self.best.response, choosers=forecast.choosers.softened(sharpness)
        )
        values = forecast.values(offers)
        if not self.tether.any():
            return values
        return values - (self.tether[:, rows] * (offers - self.anchor[:, rows]) ** 2).sum(axis=0)

    def appraise(self, menus: Array) -> tuple[Array, Array]:
        """Value every menu for every person, (n_menus, n), and draw errors of those values."""
        probed = np.array([forecast.menu_values(menus) for forecast in (self.best, *self.draws)])
        table = probed[0]
        if self.tether.any():
            pull = self.tether * self.anchor
            table -= menus.T**2 @ self.tether - 2 * menus.T @ pull + (pull * self.anchor).sum(0)
        return table, errors(probed)

    def table(self, menus: Array) -> Array:
        """Give the cautious value of every menu for every person; shape (n_menus, n)."""
        table = cautious(*self.appraise(menus))
        if self.best.response.override is not None:
            ones = np.ones(len(self))
            table += [self.best.values(np.outer(menu, ones)) for menu in menus.T]
            table -= self.best.menu_values(menus)
        return table


def cautious(table: Array, errors: Array) -> Array:
    """Take a margin for their likely error off the values."""
    return table - _CAUTION * np.sqrt(np.mean(errors**2, axis=0))


def _standardised(forecast: Forecast, unit: float) -> Forecast:
    """Change the unit, and drop the part of the baseline that no offer can alter."""
    baseline = forecast.baseline
    if baseline is not None:
        staying = (forecast.choosers.start * baseline.diagonal().T).sum(axis=0)
        baseline = ((baseline - staying) / unit).astype(np.float32)
    return replace(forecast, gain=(forecast.gain / unit).astype(np.float32), baseline=baseline)
