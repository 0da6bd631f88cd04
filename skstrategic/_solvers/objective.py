"""What the default solver maximises: the gain over the incumbent, less a margin for its doubt."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._core.problem import Prices, charge
from .._core.sample import People
from .._estimation.forecast import Forecast
from .._estimation.overlap import Overlap
from .._estimation.value_model import ValueModel
from .._numerics.arrays import at_level, distinct_menus, one_hot
from .._numerics.gaussian import errors
from .._policies.menus import MenuPolicy
from .._typing import Array
from .segments import Segments

# Rewards are in units of the typical stake: the mean size of the gain from treating someone.
_CAUTION = 0.35  # standard errors by which a person's new offers must beat their old ones
# Changing someone's offer by 1 costs this share of the mean gain, if nobody moved and just the
# right people were treated. It ends changes that would gain next to nothing.
_SWITCHING = 0.04
_TETHER = 10.0  # on the squared change in an offer where an arm is untried; it outweighs any gain
_ADVERSE_CHANCE = 0.7  # a cost fitted just past the evidence is probably too low
_PAIRS = 6  # of draws, which gives each standard error to about 30%; half with many levels
_MANY_LEVELS = 8
_FEW_PEOPLE = 1536  # to plan on, where the response is slow


class ValueDraws(NamedTuple):
    """Tables of shape (n_menus, n): in the adverse case, and at each draw."""

    adverse: Array
    draws: Array

    @property
    def errors(self) -> Array:
        """Errors in each value, scaled so that their squares add up to its variance."""
        drawn, half_lost = errors(self.draws), (self.adverse - self.draws[:1]) / 2
        return np.concatenate([drawn / len(drawn) ** 0.5, half_lost])

    def value_of_information(self) -> float:
        """Estimate how much better one could pick menus by knowing the truth."""
        centre, drawn = self.draws[0], errors(self.draws)
        tables = np.concatenate([self.adverse[None], centre + drawn, centre - drawn])
        own = tables[:, centre.argmax(axis=0), np.arange(centre.shape[1])]
        regrets = (tables.max(axis=1) - own).mean(axis=1)
        return float(regrets[1:].mean() + regrets[0] / 2)


class Gains(NamedTuple):
    """What menus add to each person's value under the incumbent; shape (n_menus, n)."""

    mean: Array
    errors: Array  # with a first axis of draws
    penalty: Array

    @property
    def cautious(self) -> Array:
        """Take off the penalties, and some standard errors."""
        return self.mean - self.penalty - _CAUTION * np.linalg.norm(self.errors, axis=0)

    def total(self, picks: Array) -> tuple[float, float]:
        """Give the mean gain of these picks, and its standard error."""
        errors = self.errors[:, picks, np.arange(len(picks))].mean(axis=1)
        return float(at_level(self.mean, picks).mean()), float(np.linalg.norm(errors))


class Held(NamedTuple):
    """Each person's offers under the incumbent, their value, and the errors in that."""

    offers: Array
    value: Array
    errors: Array


@dataclass(frozen=True)
class PessimisticObjective:
    """Forecasts for some people, in units of the typical stake.

    ``untried`` marks the offers, (K, n), whose change would need an arm that the log never tried.
    In the ``adverse`` case, moves that nobody was seen to make cost more. Until similar people have
    met different incentives, it also has every move faked, since the log could not tell.
    ``switching`` is what changing each person's offer by 1 must gain, and ``stiffness`` what the
    square of an untried change costs.
    """

    people: People
    best: Forecast
    adverse: Forecast
    draws: list[Forecast]
    untried: Array
    unit: float
    switching: Array
    stiffness: float
    held: Held

    @classmethod
    def of(
        cls,
        model: ValueModel,
        overlap: Overlap,
        pending: Array,
        people: People,
        incumbent: MenuPolicy,
        varied: bool,
        responding: bool,
        rng: np.random.Generator,
    ) -> "PessimisticObjective":
        """Forecast for ``people``, of whose like a share of the outcomes is ``pending``, (K, n)."""
        if model.response.predict(people.features[:, :1]).slow:
            people = people[:_FEW_PEOPLE]
        n_pairs = _PAIRS if model.problem.n_levels < _MANY_LEVELS else _PAIRS // 2
        best, draws = model.draws(people, n_pairs, rng)
        doubt = errors(np.array([draw.gain[0] for draw in draws]))
        unit = float(max(np.abs(best.gain).mean(), np.abs(doubt).mean())) or 1.0
        untried = overlap.untried(people.features)
        unripe = (pending[:, : len(people)] * model.blind_error(best)).max(axis=0) / unit
        draws = [_standardised(draw, unit, untried) for draw in draws]
        best = draws[0].responding(best.response)
        adverse = (
            draws[0] if varied else _standardised(model.faked(1).forecast(people), unit, untried)
        )
        adverse = adverse.responding(draws[0].response.costlier())
        if not responding:
            best, adverse, *draws = (forecast.unmoved() for forecast in (best, adverse, *draws))
        untried, nothing = untried[0] | untried[1], np.zeros(0)
        unmoved = (best.response.start * np.maximum(best.gain.diagonal().T, 0)).sum(axis=0).mean()
        at_stake = 1 + (0 if best.baseline is None else float(np.abs(best.baseline).mean()))
        scales = unit, _SWITCHING * float(unmoved) + unripe, _TETHER * at_stake
        held = Held(nothing, nothing, nothing)
        return cls(people, best, adverse, draws, untried, *scales, held).against(incumbent)

    def __len__(self) -> int:
        return len(self.best)

    def __getitem__(self, rows: slice) -> "PessimisticObjective":
        return replace(
            self,
            people=self.people[rows],
            best=self.best[rows],
            adverse=self.adverse[rows],
            draws=[draw[rows] for draw in self.draws],
            untried=self.untried[:, rows],
            switching=self.switching[rows],
            held=Held(*(part[..., rows] for part in self.held)),
        )

    def against(self, incumbent: MenuPolicy) -> "PessimisticObjective":
        """Measure gains from this policy."""
        used, picks = np.unique(incumbent.picks(self.people), return_inverse=True)
        menus, everyone = incumbent.menus[:, used], np.arange(len(self))
        draws = self.value_draws(menus)
        value = self._expected(menus, draws)[picks, everyone]
        return replace(self, held=Held(menus[:, picks], value, draws.errors[:, picks, everyone]))

    def priced(self, prices: Prices, incumbent: MenuPolicy) -> "PessimisticObjective":
        """Charge for each treatment, to ration them."""
        price = charge(prices, self.people)
        best, adverse, *draws = (f.priced(price) for f in (self.best, self.adverse, *self.draws))
        return replace(self, best=best, adverse=adverse, draws=draws).against(incumbent)

    def drawn(self) -> "PessimisticObjective":
        """Take the centre of the draws for the best forecast; it is quick for many menus."""
        return replace(self, best=self.draws[0])

    def segments(self, picks: Array, n_menus: int) -> Segments:
        """Hold everyone to the menu of their pick."""
        members = one_hot(picks, n_menus)
        counts, held = self.untried @ members.T, (self.untried * self.held.offers) @ members.T
        tether = self.stiffness * counts / len(self), held / np.maximum(counts, 1)
        few = len(self) <= n_menus and not self.best.response.exact
        return Segments(
            *((self.best, members) if few else self.best.pooled(members)), len(self), *tether
        )

    def plain_rewards(self, menus: Array) -> Array:
        """Value every menu for every person under the best forecast; shape (n_menus, n)."""
        return self.best.menu_values(menus) - self.tether(menus)

    def value_draws(self, menus: Array) -> ValueDraws:
        """Value every menu for every person under every draw."""
        tables = np.array([forecast.menu_values(menus) for forecast in (self.adverse, *self.draws)])
        return ValueDraws(tables[0], tables[1:])

    def gains(self, menus: Array, draws: ValueDraws | None = None) -> Gains:
        """Compare every menu with each person's offers under the incumbent."""
        draws = draws or self.value_draws(menus)
        mean = self._expected(menus, draws) - self.held.value
        held, picks = distinct_menus(self.held.offers)
        change = np.abs(menus[..., None] - held[:, None]).max(axis=0)[:, picks]
        penalty = self.tether(menus) + self.switching * change
        return Gains(mean, draws.errors - self.held.errors[:, None], penalty)

    def blind_changes(self, menus: Array) -> Array:
        """Sum the squared changes in offers where an arm is untried; shape (n_menus, n)."""
        held = self.untried * self.held.offers
        return menus.T**2 @ self.untried - 2 * menus.T @ held + (held * held).sum(axis=0)

    def tether(self, menus: Array) -> Array | float:
        """Give the penalty for those changes."""
        return self.stiffness * self.blind_changes(menus) if self.untried.any() else 0.0

    def _expected(self, menus: Array, draws: ValueDraws) -> Array:
        return self.best.menu_values(menus) - _ADVERSE_CHANCE * (draws.draws[0] - draws.adverse)


def _standardised(forecast: Forecast, unit: float, untried: Array) -> Forecast:
    """Change the unit, and drop the part of the baseline that no offer can alter.

    Where an arm is untried, an extrapolated gain may agree with the incumbent but not overrule it.
    """
    gain, baseline = np.divide(forecast.gain, unit, dtype=np.float32), forecast.baseline
    if untried.any():
        np.clip(gain, *np.where(untried, 0, [[[-np.inf]], [[np.inf]]]).astype(np.float32), out=gain)
    if baseline is not None:
        staying = (forecast.response.start * baseline.diagonal().T).sum(axis=0)
        baseline = ((baseline - staying) / unit).astype(np.float32)
    return replace(forecast, gain=gain, baseline=baseline)
