"""What the models expect of some people, under any offers."""

from dataclasses import dataclass, replace

import numpy as np

from .. import autodiff as ad
from .._core.interfaces import Response
from .._core.value import expected_value
from .._numerics.arrays import take
from .._typing import Array, Traced


@dataclass(frozen=True)
class Forecast:
    """A response, and the rewards for every start and report."""

    response: Response
    gain: Array  # (s, u, n): the effect, less the cost of treating
    baseline: Array | None  # (s, u, n): the untreated outcome, where the objective counts it

    def __len__(self) -> int:
        return self.gain.shape[-1]

    def __getitem__(self, rows: Array | slice) -> "Forecast":
        baseline = None if self.baseline is None else take(self.baseline, rows)
        return Forecast(self.response[rows], take(self.gain, rows), baseline)

    def transitions(self, offers: Traced) -> Traced:
        """Give the probability of starting at ``s`` and reporting ``u``; shape (s, u, n)."""
        return self.response.transitions(offers)

    def rewards(self, offers: Array) -> Array:
        """Give the value of someone who starts at ``s`` and reports ``u``; shape (s, u, n)."""
        return offers * self.gain + (0 if self.baseline is None else self.baseline)

    def values(self, offers: Traced) -> Traced:
        """Give each person's value under their own offers."""
        return expected_value(self.transitions(offers), offers, self.gain, self.baseline)

    def assigned_values(self, menus: Traced, members: Array) -> Traced:
        """Give the value of people who each get the menu that ``members`` marks, (m, n)."""
        transitions = self.response.assigned(menus, members)
        return expected_value(transitions, menus @ members, self.gain, self.baseline)

    def pooled(self, members: Array) -> tuple["Forecast", Array]:
        """Put a few stand-ins in the place of the people who get each menu, where that is exact."""
        if (pool := self.response.pooled(members)) is None:
            return self, members

        def total(table: Array) -> Array:
            start = self.response.start[:, None].astype(table.dtype)
            return np.tensordot(start * table, pool.weights.astype(table.dtype), (2, 1))

        baseline = None if self.baseline is None else total(self.baseline)
        return Forecast(pool.response, total(self.gain), baseline), pool.members

    def treated(self, offers: Array) -> Array:
        """Give each person's probability of being treated."""
        return ad.inner(self.transitions(offers).sum(axis=0), offers)

    def menu_values(self, menus: Array) -> Array:
        """Value every menu for every person; shape (n_menus, n)."""
        return self.response.menu_values(menus, self.gain, self.baseline)

    def menu_treated(self, menus: Array) -> Array:
        """Give the probability of being treated under every menu; shape (n_menus, n)."""
        return self.response.menu_values(menus, np.ones_like(self.gain), None)

    def responding(self, response: Response) -> "Forecast":
        """Suppose another response."""
        return replace(self, response=response)

    def unmoved(self) -> "Forecast":
        """Suppose that nobody responds."""
        return self.responding(NoResponse(self.response.start, self.response.move_cost))

    def priced(self, price: Array | float) -> "Forecast":
        """Charge a further ``price`` for each treatment."""
        return replace(self, gain=self.gain - price)


@dataclass(frozen=True)
class NoResponse(Response):
    """People who stay where they start."""

    start: Array
    move_cost: Array

    def __getitem__(self, rows: Array | slice) -> "NoResponse":
        return replace(self, start=take(self.start, rows))

    def transitions(self, offers: Traced) -> Array:
        """Put everyone on the diagonal."""
        return np.eye(len(self.start))[..., None] * self.start

    def menu_values(self, menus: Array, gain: Array, baseline: Array | None) -> Array:
        """Value every menu for every person; shape (n_menus, n)."""
        untreated = 0 if baseline is None else (self.start * baseline.diagonal().T).sum(axis=0)
        return menus.T @ (self.start * gain.diagonal().T) + untreated
