"""Compare a policy with the incumbent, group by group, once people have responded to each."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import norm

from .._core.interfaces import LAPSE
from .._core.sample import People
from .._estimation.forecast import Forecast
from .._estimation.incentives import incentives
from .._estimation.overlap import Overlap
from .._estimation.value_model import ValueModel, forecast_size
from .._io.table import Table
from .._numerics.arrays import TINY, at_level, one_hot
from .._numerics.gaussian import errors
from .._policies.lottery import Lottery
from .._typing import Array

_MEASURES = "share_treated", "value", "share_moved", "move_cost"
_SAMPLED, _PAIRS = 300, 8  # people of each group, and draws, on which the models' doubt is measured
_EM_STEPS, _PRIOR_PEOPLE = 30, 5  # the latter start at each level as the model says, in any group


@dataclass(frozen=True)
class Comparison:
    """Some people, the ``level`` that each reported, and their offers ``before`` and ``after``.

    ``tilt`` multiplies the model's odds of each start, (K, n).
    """

    people: People
    level: Array
    before: Array
    after: Array
    tilt: Array

    def __getitem__(self, rows: Array | slice) -> "Comparison":
        offers = self.before[:, rows], self.after[:, rows], self.tilt[:, rows]
        return Comparison(self.people[rows], self.level[rows], *offers)

    def joint(self, forecast: Forecast) -> Array:
        """Give the tilted odds of each start, together with the level that was reported."""
        joint = forecast.transitions(self.before)[:, self.level, np.arange(len(self.level))]
        return self.tilt * joint + LAPSE * one_hot(self.level, len(joint))

    def tilted(self, model: ValueModel, codes: Array) -> "Comparison":
        """Let each group start higher or lower than its features tell, by maximum likelihood."""
        parts = [
            (f.response.start, self[rows].joint(f)) for rows, f in model.forecasts(self.people)
        ]
        odds: Array = np.concatenate(parts, axis=-1)
        tilt = np.ones((len(self.after), codes.max() + 1))
        for _ in range(_EM_STEPS):
            chances = _normalised(odds * tilt[:, codes])
            expected, found = np.array([[np.bincount(codes, row) for row in c] for c in chances])
            tilt *= (found + _PRIOR_PEOPLE / tilt) / (expected + _PRIOR_PEOPLE)
        return replace(self, tilt=tilt[:, codes])

    def measures(self, forecast: Forecast) -> Array:
        """Give each person's measures before and after; shape (2, n_measures, n)."""
        reweighted = (_normalised(self.joint(forecast)) / (forecast.response.start + TINY))[:, None]
        moving, stages = 1 - np.eye(len(self.after))[..., None], []
        for offers in (self.before, self.after):
            # Nobody pays more for a move than it brings them.
            paid = np.minimum(forecast.response.move_cost[..., None], incentives(offers))
            transitions = reweighted * forecast.transitions(offers)
            tables = offers, forecast.rewards(offers), moving, paid
            stages.append([(transitions * table).sum(axis=(0, 1)) for table in tables])
        return np.array(stages)


def groups_of(table: Table, by: Any) -> pd.Series:
    """Read a column of X, or a label for each person."""
    if by is None:
        return pd.Series(np.full(table.n_rows, "everyone"), name="group")
    if np.ndim(by) == 0:
        return pd.Series(table.columns[table.position(by, "by")], name=by)
    return pd.Series(table.per_row(by, "by"), name="group")


def impact_table(
    model: ValueModel,
    overlap: Overlap | None,
    comparison: Comparison,
    groups: pd.Series,
    confidence_level: float,
    seed: int,
) -> pd.DataFrame:
    """Give each measure before and after, and its difference and ratio with their intervals."""
    codes, labels = pd.factorize(groups, sort=True, use_na_sentinel=False)
    comparison, parts, blind = comparison.tilted(model, codes), [], []
    for rows, forecast in model.forecasts(comparison.people):
        some = comparison[rows]
        parts.append(some.measures(forecast))
        before, after = (forecast.transitions(o).sum(axis=0) * o for o in (some.before, some.after))
        worst = _blind_errors(model, overlap, some.people, forecast).max(axis=0)
        blind.append((np.abs(after - before) * worst).sum(axis=0))
    measures, margins, found = np.concatenate(parts, axis=-1), np.concatenate(blind), []
    size = min(_SAMPLED, forecast_size(len(comparison.after)))
    for members in (np.flatnonzero(codes == code) for code in range(len(labels))):
        rng = np.random.default_rng(seed)
        some = comparison[rng.permutation(members)[:size]]
        draws = model.draws(some.people, _PAIRS, rng)[1]
        doubt = errors(np.array([some.measures(draw).mean(axis=-1) for draw in draws]))
        margin = (np.array(_MEASURES) == "value") * margins[members].mean()
        found.append(_summary(measures[..., members], doubt, margin, confidence_level))
    return pd.DataFrame(found, pd.Index(labels, name=groups.name))


def lottery_table(
    model: ValueModel,
    overlap: Overlap | None,
    lottery: Lottery,
    picks: Array,
    comparison: Comparison,
    groups: pd.Series,
) -> pd.DataFrame:
    """Say, in expectation, how many are in a lottery, what it costs and how many it affects.

    The incumbent had a reason to avoid an untried arm, so half of the error there counts as a loss.
    """
    parts = []
    for rows, forecast in model.forecasts(comparison.people):
        some = comparison[rows]
        chances = lottery.chances[picks[rows]].T * model.problem.constraints.eligible(some.people)
        lost = forecast.values(some.after) - forecast.menu_values(lottery.menus)
        changed = np.abs(lottery.menus[some.level].T - at_level(some.after, some.level))
        withheld, given = _blind_errors(model, overlap, some.people, forecast)
        tables = (np.broadcast_to(t, forecast.gain.shape) for t in (given - withheld, withheld))
        blind = forecast.response.menu_values(lottery.menus, *tables)
        figures = 1, lost + blind / 2, lost + blind, changed
        parts.append([(chances * each).sum(axis=0) for each in figures])
    names = "lottery_share", "lottery_cost", "lottery_cost_high", "decisions_changed"
    grouped = pd.DataFrame(np.hstack(parts).T, columns=names).groupby(groups, dropna=False)
    return grouped.agg(dict(zip(names, ("mean", "mean", "mean", "sum"))))


def _normalised(odds: Array) -> Array:
    return odds / odds.sum(axis=-2, keepdims=True)


def _blind_errors(
    model: ValueModel, overlap: Overlap | None, people: People, forecast: Forecast
) -> Array:
    """Bound the error from withholding a treatment, and from giving one; shape (2, K, n)."""
    untried = overlap.untried(people.features) if overlap else np.zeros((2, 1, 1))
    return untried * model.blind_error(forecast)


def _summary(measures: Array, doubt: Array, margin: Array, confidence: float) -> dict[str, float]:
    """Take intervals from the chance in the people and the ``doubt``, (draws, 2, n_measures)."""
    (before, after), size = measures.mean(axis=-1), measures.shape[-1]
    base = np.where(before > TINY, before, np.nan)  # a ratio to nothing, or to a loss, says nothing

    def half_width(multiple: Array) -> Array:
        noise = (measures[1] - multiple[:, None] * measures[0]).var(axis=-1) / size
        variance = noise + np.mean((doubt[:, 1] - multiple * doubt[:, 0]) ** 2, axis=0)
        return norm.ppf((1 + confidence) / 2) * np.sqrt(variance) + margin

    columns = {"before": before, "after": after}
    for name, centre, half in (
        ("difference", after - before, half_width(np.ones(len(before)))),
        ("ratio", after / base, half_width(after / base) / base),
    ):
        columns |= {name: centre, f"{name}_low": centre - half, f"{name}_high": centre + half}
    figures = {f"{m}_{name}": c[i] for i, m in enumerate(_MEASURES) for name, c in columns.items()}
    return {"n_samples": size, "share_moved": figures["share_moved_after"]} | figures
