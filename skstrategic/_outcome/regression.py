"""The effect model: a linear part, a curve if the data want one, and any plugged-in estimator."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._core.outcomes import MeanOutcome, Outcomes
from .._core.sample import Sample
from .._io.table import plain
from .._typing import Array
from .econml import FittedCate, fit_cate
from .linear import LinearOutcome, fit_linear
from .residual import ResidualNetwork, fit_residual_network

_MOST_CURVE_ROWS = 100_000


@dataclass(frozen=True)
class OutcomeRegression:
    """Expected outcomes with their uncertainty, in the outcome's own units."""

    centre: float
    scale: float
    baseline_known: bool
    linear: LinearOutcome
    residual_model: ResidualNetwork | None = None
    cate: FittedCate | None = None

    def outcomes(self, features: Array) -> Outcomes:
        """Predict the baseline and the effect for these people."""
        return self.draws(features, 0, np.random.default_rng(0))[0]

    def draws(self, features: Array, n_pairs: int, rng: np.random.Generator) -> list[Outcomes]:
        """Predict at each of the posterior's probes, the best first."""
        thetas = self.linear.posterior.draws(n_pairs, rng)
        linear = [self.linear.outcomes(features, theta) for theta in thetas]
        baseline, effect = self._curves(features)
        if self.cate is not None:
            effect = self.cate.levels(features) / self.scale - linear[0].effect.non_mover
        return [
            Outcomes(
                self._in_units(o.baseline, baseline, self.centre),
                self._in_units(o.effect, effect, 0),
            )
            for o in linear
        ]

    def effect(self, features: Array) -> Array:
        """Predict the effect at each level for people who did not move there; shape (K, n)."""
        return self.outcomes(features).effect.non_mover

    def is_surprised(self, rows: Sample) -> bool:
        """Tell whether the outcomes of either arm have clearly drifted from the predictions."""
        residuals = self.outcomes(rows.features).residuals(rows) / self.scale
        arms = [residuals[rows.observed & (rows.treatment == arm)] for arm in (False, True)]
        return any(abs(r.mean()) > 0.02 + 3 * r.std() / np.sqrt(len(r)) for r in arms if len(r))

    def _curves(self, features: Array) -> tuple[Any, Any]:
        if self.residual_model is None:
            return 0, 0
        n_levels = self.linear.n_levels
        baseline = (
            0 if self.baseline_known else self.residual_model.levels(features, n_levels, False)
        )
        return baseline, self.residual_model.levels(features, n_levels, True) - baseline

    def _in_units(self, surface: MeanOutcome, extra: Any, centre: float) -> MeanOutcome:
        non_mover = centre + self.scale * (surface.non_mover + extra)
        return MeanOutcome(non_mover, self.scale * surface.start_effect, self.scale * surface.moved)


def fit_effects(
    rows: Sample,
    rng: np.random.Generator,
    cate_estimator: Any = None,
    untreated_outcome: float | None = None,
    previous: OutcomeRegression | None = None,
) -> OutcomeRegression:
    """Fit on the rows whose outcome has arrived, continuing the curve of ``previous``."""
    known = untreated_outcome is not None
    useful = rows.observed & (rows.treatment | (not known))
    rows = rows if useful.all() else rows[useful]
    centre, scale = _standard_units(rows.outcome, untreated_outcome)
    residual_model = (
        previous.residual_model
        if previous is not None and previous.baseline_known == known
        else None
    )
    if previous is not None and residual_model is not None:
        residual_model = replace(
            residual_model, scale=residual_model.scale * previous.scale / scale
        )
    outcome = (rows.outcome - centre) / scale
    model = OutcomeRegression(
        centre, scale, known, *_backfit(rows, outcome, known, residual_model, rng)
    )
    if cate_estimator is None or not len(rows):
        return model
    # The estimator sees outcomes as if nobody had moved; the origins' part is added back later.
    baseline, effect = model.outcomes(rows.features)
    non_mover = (
        rows.outcome - baseline.from_origin(rows) - rows.treatment * effect.from_origin(rows)
    )
    return replace(
        model,
        cate=fit_cate(cate_estimator, replace(rows, outcome=non_mover), untreated_outcome, rng),
    )


def check_arms(rows: Sample, untreated_outcome: float | None) -> None:
    """Refuse a history in which there is nothing to compare."""
    if not rows.treatment.any() or (rows.treatment.all() and untreated_outcome is None):
        known = " If you know what the untreated earn, state it with untreated_outcome=."
        raise ValueError(
            f"y column 'treatment' is {int(rows.treatment[0])} in the whole history: with one arm "
            "only, there is no effect to measure. Run a pilot that treats some people and not "
            f"others; see offers(..., explore=).{known if rows.treatment[0] else ''}"
        )
    if untreated_outcome is not None:
        outcome = rows.outcome[rows.observed & ~rows.treatment]
        error = 5 * outcome.std() / np.sqrt(len(outcome)) if len(outcome) > 30 else np.inf
        if len(outcome) and abs(outcome.mean() - untreated_outcome) > error + 1e-9:
            raise ValueError(
                f"untreated_outcome={untreated_outcome!r}, but y column 'outcome' averages "
                f"{plain(outcome.mean()):.6g} among the untreated. Correct one, or pass None."
            )


def _standard_units(outcome: Array, untreated_outcome: float | None) -> tuple[float, float]:
    if not len(outcome):
        return untreated_outcome or 0.0, 1.0
    centre = float(outcome.mean()) if untreated_outcome is None else untreated_outcome
    return centre, float(np.sqrt(np.mean((outcome - centre) ** 2))) or 1.0


def _backfit(
    rows: Sample,
    outcome: Array,
    known: bool,
    residual_model: ResidualNetwork | None,
    rng: np.random.Generator,
) -> tuple[LinearOutcome, ResidualNetwork | None]:
    """Fit the linear part and the curve in turn, or curvature would be mistaken for faking."""

    def fit_rest(residual_model: ResidualNetwork | None) -> LinearOutcome:
        return fit_linear(
            rows, outcome if residual_model is None else outcome - residual_model.at(rows), known
        )

    linear, some = fit_rest(residual_model), rows[:_MOST_CURVE_ROWS]
    for _ in range(0 if not len(rows) else 2 if residual_model is None else 1):
        before, residual_model = (
            residual_model,
            fit_residual_network(
                some, linear.residuals(some, outcome[: len(some)]), rng, residual_model
            ),
        )
        if before is None and residual_model is None:
            break
        linear = fit_rest(residual_model)
    return linear, residual_model
