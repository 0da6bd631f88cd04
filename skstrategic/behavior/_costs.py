"""The cost of each move, which is a sum over the movable columns."""

from dataclasses import dataclass, replace
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np

from .. import autodiff as ad
from .._core.grid import Grid
from .._numerics.gaussian import Group
from .._typing import Array, Traced

_FARTHEST = 7.0  # on the log of a cost: as good as free or impossible, and safe to multiply
_MOST_FOR_PAIRS, _MOST_FOR_MOVES = 12, 6  # levels, for each pair or each move to have its own cost
_MOST_ON_TRIAL = 30  # levels, for each move to get its own cost if the data call for that
_MOST_ENDS = 12  # ways in which the cost may vary with where a move starts, and with where it ends


class Term(NamedTuple):
    """Parameters with this ``prior`` add ``design`` times themselves to a column's log costs."""

    column: int
    design: Array  # (K_d * K_d, size)
    prior: Group


@dataclass(frozen=True)
class Costs:
    """The log cost of a move in one column is a power of its length, plus departures from that.

    The departures have adaptive priors: they vanish on an even ladder, and take over where the
    levels have no order.
    """

    grid: Grid
    terms: dict[str, Term]

    @classmethod
    def of(cls, grid: Grid) -> "Costs":
        """Give every column its own terms."""
        each = (_terms(column, size) for column, size in enumerate(grid.shape))
        return cls(grid, {name: term for terms in each for name, term in terms.items()})

    @property
    def groups(self) -> dict[str, Group]:
        """The prior of each term."""
        return {name: term.prior for name, term in self.terms.items()}

    def freed(self) -> "Costs":
        """Give each move a cost of its own, in the columns with not too many."""
        added = {
            f"moves {column}": _term(column, _moves(size), 0.5, adaptive=True)
            for column, size in enumerate(self.grid.shape)
            if _MOST_FOR_MOVES < size <= _MOST_ON_TRIAL
        }
        return replace(self, terms=self.terms | added)

    def at(self, p: dict[str, Traced]) -> Traced:
        """Give the cost of each move; shape (K, K, 1)."""
        parts = []
        for column, size in enumerate(self.grid.shape):
            own = {name: term.design for name, term in self.terms.items() if term.column == column}
            cost = _column_cost(
                ad.concatenate(*(p[name] for name in own)), np.hstack([*own.values()])
            )
            axes = (size if d == column else 1 for d in range(self.grid.n_columns))
            parts.append(ad.reshape(cost, 2 * tuple(axes)))
        return ad.reshape(sum(parts[1:], parts[0]), (len(self.grid),) * 2)

    def typical(self, p: dict[str, Traced]) -> Traced:
        """Give the cost of a move of middling length, by the geometric mean of the columns."""
        return ad.exp(sum(p[f"cost {d}"] for d in range(self.grid.n_columns)) / self.grid.n_columns)


@ad.primitive
def _column_cost(theta: Array, design: Array) -> tuple[Traced, ...]:
    log_cost = design @ theta
    cost = np.exp(np.clip(log_cost, -_FARTHEST, _FARTHEST))
    cost[:: round(len(cost) ** 0.5) + 1] = 0  # staying
    return cost, lambda g: (design * (cost * (np.abs(log_cost) < _FARTHEST))).T @ g


def _terms(column: int, n_levels: int) -> dict[str, Term]:
    """At first, a whole offer is thought to pay for most of the ladder."""
    start, end = np.divmod(np.arange(n_levels**2), n_levels)
    length = np.log(np.maximum(np.abs(end - start), 1) / np.sqrt(n_levels - 1))
    knots = np.linspace(0, n_levels - 1, min(n_levels, _MOST_ENDS))
    places = np.maximum(1 - np.abs(np.arange(n_levels) - knots[:, None]) / knots[1], 0)
    terms = {
        "cost": _term(column, [np.ones(len(start))], 1.0, np.log(0.9 / np.sqrt(n_levels - 1))),
        "power": _term(column, [length], 0.5, 1.0),
        "bend": _term(column, [length**2], 0.1),
        "down": _term(column, [end < start], 0.7),
        "ends": _term(column, [*places[:, start], *places[:, end]], 0.1, adaptive=True),
    }
    if n_levels <= _MOST_FOR_PAIRS:
        pairs = [np.isin(start, at) & np.isin(end, at) for at in combinations(range(n_levels), 2)]
        terms["pairs"] = _term(column, pairs, 0.15, adaptive=True)
    if n_levels <= _MOST_FOR_MOVES:
        terms["moves"] = _term(column, _moves(n_levels), 0.1, adaptive=True)
    else:  # to first order, a move costs the sum of its uneven steps
        crossed = [(start <= step) != (end <= step) for step in range(n_levels - 1)]
        shares = list(crossed / np.maximum(np.abs(end - start), 1))
        terms["steps"] = _term(column, shares, 0.15, adaptive=True)
    return {f"{name} {column}": term for name, term in terms.items()}


def _moves(n_levels: int) -> list[Array]:
    return [np.arange(n_levels**2) == s * n_levels + u for s, u in permutations(range(n_levels), 2)]


def _term(
    column: int, regressors: list[Array], spread: float, mean: float = 0.0, adaptive: bool = False
) -> Term:
    prior = Group(len(regressors), spread, mean, adaptive)
    return Term(column, np.array(regressors, float).T, prior)
