"""Say what a log can and cannot identify."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._core.sample import Sample
from .._estimation.incentives import fit_incentive_overlap
from .._estimation.overlap import fit_overlap
from .._io.schema import Schema
from .._numerics.arrays import at_level
from .._numerics.fitting import one_thread
from .._typing import Columns
from ._options import Options
from ._sample import EvaluationSample

_NEARLY_ALL = 0.95  # of people; the solver leaves the offers of the rest as they are


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """The result of :func:`diagnose`. Print it for the findings in words.

    Attributes
    ----------
    randomised : float
        The share of decisions that could have gone either way.
    effect_identified : float
        The share of people like whom the log has both arms, or the treated where the untreated
        outcome is known.
    response_identified : bool
        Whether similar people met different incentives.
    pending : float
        The share of outcomes still unknown.
    by_level : DataFrame
        The number of people, of treated people and of randomised decisions at each level.
    """

    randomised: float
    effect_identified: float
    response_identified: bool
    pending: float
    by_level: pd.DataFrame

    def __repr__(self) -> str:
        n_samples = self.by_level.n_samples.sum()
        lines = [f"{self.randomised:.0%} of {n_samples:,} decisions were left to chance."]
        if self.effect_identified > _NEARLY_ALL:
            lines.append("The log can identify the effect of treatment.")
        else:
            lines.append(
                f"The log cannot identify the effect for {1 - self.effect_identified:.0%} of "
                "people: those like them were always or never treated, or have no outcomes yet."
            )
        if self.response_identified:
            lines.append("The log can identify the response: similar people met different offers.")
        else:
            lines.append(
                "The log cannot identify the response: similar people always met the same "
                "incentives, so moving looks the same as having started there."
            )
        if self.pending:
            lines.append(
                f"{self.pending:.0%} of outcomes are pending. They teach only the response, and "
                "add doubt unless ignorable_delay=True."
            )
        if len(unseen := self.by_level.index[self.by_level.n_samples == 0]):
            lines.append(f"Nobody reported {', '.join(map(repr, unseen.tolist()))}.")
        if self.effect_identified <= _NEARLY_ALL or not self.response_identified:
            lines.append("A pilot would tell: see offers(policy, X, explore=0.2).")
        return "\n".join(lines)


def diagnose(
    X: Any,
    y: Any,
    *,
    manipulable: Columns | None = None,
    levels: Any = None,
    cutpoints: Any = None,
    untreated_outcome: float | None = None,
) -> Diagnosis:
    """Say what a log can and cannot identify, before anything is learned from it.

    Parameters
    ----------
    X : array-like or dataframe of shape (n_samples, n_features)
        People, with the level they reported.
    y : dataframe
        Their log.
    manipulable : str, int or list of them, default=None
        As in :func:`policy_value`.
    levels : list, default=None
        As in :func:`policy_value`.
    cutpoints : list, default=None
        As in :func:`policy_value`.
    untreated_outcome : float, default=None
        As in :func:`policy_value`.

    Returns
    -------
    Diagnosis
        The findings.

    Examples
    --------
    >>> from skstrategic import diagnose
    >>> from skstrategic.simulation import make_coupon
    >>> diagnose(*make_coupon().deploy("pilot", 2000, random_state=0)).response_identified
    True
    """
    task: dict[str, Any] = {"untreated_outcome": untreated_outcome, "ignorable_delay": True}
    options = Options(manipulable, levels, cutpoints, **task)
    log = EvaluationSample.read(X, y, options)
    sample, rng = log.sample, np.random.default_rng(log.seed)
    with one_thread():
        overlap = fit_overlap(sample, (0, 0), options.problem(log.schema), rng)
        tried = fit_incentive_overlap(sample, rng)
    untried = overlap.untried(sample.features).any(axis=0)
    randomised = (sample.propensity > 0) & (sample.propensity < 1)
    return Diagnosis(
        randomised=float(sample.mean(randomised)),
        effect_identified=float(1 - sample.mean(at_level(untried, sample.level))),
        response_identified=tried.varied,
        pending=float(sample.mean(~sample.observed)),
        by_level=_counts(log.schema, sample, randomised),
    )


def _counts(schema: Schema, sample: Sample, randomised: np.ndarray) -> pd.DataFrame:
    masks = {"n_samples": 1, "n_treated": sample.treatment, "n_randomised": randomised}
    counts = {
        name: schema.movable.free.summed(
            np.bincount(sample.level, mask * sample.weight, sample.n_levels)
        )
        for name, mask in masks.items()
    }
    return pd.DataFrame(counts, pd.Index(schema.levels.labels, name="level")).round().astype(int)
