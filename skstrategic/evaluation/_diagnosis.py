"""Say what a log can and cannot identify."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._core.params import check_params
from .._core.sample import Sample
from .._estimation.incentives import fit_incentive_overlap
from .._estimation.overlap import RARE, fit_overlap
from .._io.levels import at_level
from .._io.schema import Schema
from .._numerics.fitting import one_thread
from .._typing import Column
from ._sample import read_sample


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
        if self.effect_identified > 0.95:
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
                f"{self.pending:.0%} of outcomes are pending, and teach only the response."
            )
        if len(unseen := self.by_level.index[self.by_level.n_samples == 0]):
            lines.append(f"Nobody reported {', '.join(map(repr, unseen.tolist()))}.")
        if self.effect_identified <= 0.95 or not self.response_identified:
            lines.append("A pilot would tell: see offers(policy, X, explore=0.2).")
        return "\n".join(lines)


def diagnose(
    X: Any,
    y: Any,
    *,
    manipulable: Column | None = None,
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
    manipulable : str or int, default=None
        As in :func:`policy_value`.
    levels : list, default=None
        As in :func:`policy_value`.
    cutpoints : list of float, default=None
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
    check_params(untreated_outcome=untreated_outcome)
    pool = read_sample(X, y, manipulable, levels, cutpoints, 0.0, 0)
    rows, rng = pool.rows, np.random.default_rng(pool.seed)
    with one_thread():
        overlap, tried = (
            fit_overlap(rows, untreated_outcome is not None, rng),
            fit_incentive_overlap(rows, rng),
        )
    untried = at_level(overlap.untried(rows.features, rows.n_levels).any(axis=0), rows.level)
    randomised = np.abs(rows.propensity - 0.5) < 0.5 - RARE
    return Diagnosis(
        randomised=float(randomised.mean()),
        effect_identified=float(1 - untried.mean()),
        response_identified=tried.varied,
        pending=float(1 - rows.observed.mean()),
        by_level=_counts(pool.schema, rows, randomised),
    )


def _counts(schema: Schema, rows: Sample, randomised: np.ndarray) -> pd.DataFrame:
    masks: dict[str, Any] = {
        "n_samples": slice(None),
        "n_treated": rows.treatment,
        "n_randomised": randomised,
    }
    counts = {
        name: schema.summed(np.bincount(rows.level[mask], minlength=rows.n_levels))
        for name, mask in masks.items()
    }
    return pd.DataFrame(counts, pd.Index(schema.levels.labels, name="level"))
