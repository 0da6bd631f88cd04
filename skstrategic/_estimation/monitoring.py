"""Set what happened in a round beside what was forecast, and say where they clearly depart."""

from typing import NamedTuple

import numpy as np

from .._core.sample import People, Sample
from .._numerics.arrays import clip_features, mean_and_error
from .._numerics.gaussian import errors
from .review import Review

_CLEARLY = 4  # standard errors, of the forecast and the measurement together
_VALUE_SLACK, _SHARE_SLACK = 0.05, 0.03  # too small to matter; the first in typical stakes
_FEATURE_SLACK = 0.3  # likewise, in standard deviations of a column, or of its square
_HALF_IN, _NEARLY_ALL_IN = 0.5, 0.95  # of a round's outcomes; the first to come may be the worst
_PEOPLE, _PAIRS = 512, 4  # on whom, and with how many draws, a forecast's error is measured


class DriftWarning(UserWarning):
    """A round's value, share treated or inputs were clearly not as the learner expected.

    The learner follows a real change by itself. The warning is for the other causes, such as a
    column in new units, or outcomes joined to the wrong rows.
    """


class Figure(NamedTuple):
    """A number and its standard error."""

    value: float = np.nan
    error: float = np.nan

    def departs(self, other: "Figure", slack: float) -> bool:
        """Tell whether two figures clearly differ; not if either is unknown."""
        return abs(self.value - other.value) > slack + _CLEARLY * np.hypot(self.error, other.error)


class Figures(NamedTuple):
    """A round's value and share treated, forecast or realised."""

    value: Figure = Figure()
    share_treated: Figure = Figure()
    stake: float = np.nan

    def columns(self, kind: str) -> dict[str, float]:
        """Name the figures as ``history_`` does."""
        return {
            f"{kind}_value": self.value.value,
            f"{kind}_share_treated": self.share_treated.value,
        }


def forecast_round(review: Review) -> Figures:
    """Forecast for the offers that these people really got, as if the models were sure."""
    rows, transitions, best = review.rows, review.transitions, review.forecast
    value = rows.mean((transitions * best.rewards(rows.offers)).sum(axis=(0, 1)))
    treated = rows.mean((transitions * rows.offers).sum(axis=(0, 1)))
    return Figures(Figure(value, 0), Figure(treated, 0), np.abs(best.gain).mean())


def with_errors(forecast: Figures, review: Review, rng: np.random.Generator) -> Figures:
    """Add the models' doubt to their forecast."""
    rows = review.rows[:_PEOPLE]
    draws = review.model.draws(rows, _PAIRS, rng)[1]
    drawn = np.array([[draw.values(rows.offers), draw.treated(rows.offers)] for draw in draws])
    doubt = np.sqrt(np.mean(errors(drawn.mean(axis=2)) ** 2, axis=0))
    value, treated = (Figure(figure.value, error) for figure, error in zip(forecast[:2], doubt))
    return Figures(value, treated, forecast.stake)


def realised_round(review: Review) -> Figures:
    """Measure a round. What the treated would have had otherwise comes from the model.

    The value is unknown until enough of the outcomes that it needs are in.
    """
    rows, problem = review.rows, review.model.problem
    treated = Figure(*mean_and_error(rows.treatment, rows.weight))
    needed = rows.treatment | (problem.counts_baseline and not problem.baseline_known)
    enough = _HALF_IN if problem.ignorable_delay else _NEARLY_ALL_IN
    if rows.count(needed & rows.observed) < enough * rows.count(needed):
        return Figures(share_treated=treated)
    baseline, effect = (part.at(rows.level, review.start) for part in review.outcomes)
    value = rows.treatment * (effect - problem.costs(rows)) + problem.counts_baseline * baseline
    arrived = rows.count(needed & rows.observed) / (rows.count(needed) or 1)
    surprise = needed * np.nan_to_num(review.residuals) / (arrived or 1)
    return Figures(Figure(*mean_and_error(value + surprise, rows.weight)), treated)


def departures(forecast: Figures, realised: Figures) -> list[str]:
    """Describe the figures that clearly missed their forecast."""
    slacks = {"value": _VALUE_SLACK * forecast.stake, "share_treated": _SHARE_SLACK}
    pairs = {name: (getattr(realised, name), getattr(forecast, name)) for name in slacks}
    return [
        f"the {name.replace('_', ' ')} was {was.value:.3g}, but was forecast at {said.value:.3g}"
        for name, (was, said) in pairs.items()
        if was.departs(said, slacks[name])
    ]


def shifted_features(before: People, rows: Sample, names: list[str]) -> list[str]:
    """Describe the features whose mean or spread is clearly unlike that of earlier people."""
    found, equal = [], np.ones(len(before))
    for name, old, new in zip(names, clip_features(before.features), clip_features(rows.features)):
        for a, b in ((old, new), ((old - old.mean()) ** 2, (new - old.mean()) ** 2)):
            then, now = Figure(*mean_and_error(a, equal)), Figure(*mean_and_error(b, rows.weight))
            now = now._replace(error=max(now.error, a.std() / np.sqrt(rows.count())))
            if now.departs(then, _FEATURE_SLACK * a.std()):
                found.append(f"the input {name} is unlike that of earlier rounds")
                break
    return found
