"""The effect model: a linear part, a curve if the data want one, and any plugged-in estimator."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._rows import Rows
from .._table import plain
from .._typing import Array
from ._curve import Curve, fit_curve
from ._econml import FittedCate, fit_cate
from ._linear import LinearOutcome, fit_linear
from ._outcomes import Outcomes, Surface

_MOST_CURVE_ROWS = 100_000


@dataclass(frozen=True)
class EffectModel:
    """Expected outcomes with their uncertainty, in the outcome's own units."""

    centre: float
    scale: float
    baseline_known: bool
    linear: LinearOutcome
    curve: Curve | None = None
    cate: FittedCate | None = None

    def outcomes(self, features: Array) -> Outcomes:
        """Predict the baseline and the effect for these people."""
        return self.probes(features, 0, np.random.default_rng(0))[0]

    def probes(self, features: Array, n_pairs: int, rng: np.random.Generator) -> list[Outcomes]:
        """Predict at each of the posterior's probes, the best first."""
        thetas = self.linear.belief.probes(n_pairs, rng)
        linear = [self.linear.outcomes(features, theta) for theta in thetas]
        baseline, effect = self._curves(features)
        if self.cate is not None:
            effect = self.cate.levels(features) / self.scale - linear[0].effect.native
        return [
            Outcomes(
                self._in_units(o.baseline, baseline, self.centre),
                self._in_units(o.effect, effect, 0),
            )
            for o in linear
        ]

    def effect(self, features: Array) -> Array:
        """Predict the effect at each level for people who did not move there; shape (K, n)."""
        return self.outcomes(features).effect.native

    def is_surprised(self, rows: Rows) -> bool:
        """Tell whether the outcomes of either arm have clearly drifted from the predictions."""
        residuals = self.outcomes(rows.features).residuals(rows) / self.scale
        arms = [residuals[rows.observed & (rows.treatment == arm)] for arm in (False, True)]
        return any(abs(r.mean()) > 0.02 + 3 * r.std() / np.sqrt(len(r)) for r in arms if len(r))

    def _curves(self, features: Array) -> tuple[Any, Any]:
        if self.curve is None:
            return 0, 0
        n_levels = self.linear.n_levels
        baseline = 0 if self.baseline_known else self.curve.levels(features, n_levels, False)
        return baseline, self.curve.levels(features, n_levels, True) - baseline

    def _in_units(self, surface: Surface, extra: Any, centre: float) -> Surface:
        native = centre + self.scale * (surface.native + extra)
        return Surface(native, self.scale * surface.carried, self.scale * surface.moved)


def fit_effects(
    rows: Rows,
    rng: np.random.Generator,
    cate_estimator: Any = None,
    untreated_outcome: float | None = None,
    previous: EffectModel | None = None,
) -> EffectModel:
    """Fit on the rows whose outcome has arrived, continuing the curve of ``previous``."""
    known = untreated_outcome is not None
    useful = rows.observed & (rows.treatment | (not known))
    rows = rows if useful.all() else rows[useful]
    centre, scale = _standard_units(rows.outcome, untreated_outcome)
    curve = previous.curve if previous is not None and previous.baseline_known == known else None
    if previous is not None and curve is not None:
        curve = replace(curve, scale=curve.scale * previous.scale / scale)
    outcome = (rows.outcome - centre) / scale
    model = EffectModel(centre, scale, known, *_backfit(rows, outcome, known, curve, rng))
    if cate_estimator is None or not len(rows):
        return model
    # The estimator sees outcomes as if nobody had moved; the origins' part is added back later.
    baseline, effect = model.outcomes(rows.features)
    native = rows.outcome - baseline.from_origin(rows) - rows.treatment * effect.from_origin(rows)
    return replace(
        model, cate=fit_cate(cate_estimator, replace(rows, outcome=native), untreated_outcome, rng)
    )


def check_arms(rows: Rows, untreated_outcome: float | None) -> None:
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
    rows: Rows, outcome: Array, known: bool, curve: Curve | None, rng: np.random.Generator
) -> tuple[LinearOutcome, Curve | None]:
    """Fit the linear part and the curve in turn, or curvature would be mistaken for faking."""

    def fit_rest(curve: Curve | None) -> LinearOutcome:
        return fit_linear(rows, outcome if curve is None else outcome - curve.at(rows), known)

    linear, some = fit_rest(curve), rows[:_MOST_CURVE_ROWS]
    for _ in range(0 if not len(rows) else 2 if curve is None else 1):
        before, curve = (
            curve,
            fit_curve(some, linear.residuals(some, outcome[: len(some)]), rng, curve),
        )
        if before is None and curve is None:
            break
        linear = fit_rest(curve)
    return linear, curve
