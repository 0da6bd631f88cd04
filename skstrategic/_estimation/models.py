"""Turn the user's ``behavior_model`` and ``cate_estimator`` into models that are ready to fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from .._core.interfaces import OutcomeModel, ResponseModel
from .._core.problem import Problem
from .._core.sample import Sample
from .._io.levels import Levels, look_up
from .._io.log import OFFER
from .._io.schema import Schema
from .._io.table import preview
from .._numerics.arrays import TINY, mean_and_error
from .._outcome.econml import check_cate_estimator
from .._outcome.plugged import EconMLOutcome, FrozenOutcome
from .._outcome.regression import OutcomeRegression
from ..behavior import ChoiceMixture
from ..behavior._classifier import ClassifierResponse, FittedClassifier
from ..behavior._gradients import check_differentiable, check_forward, differentiable
from ..behavior._response import MixtureResponse
from .value_model import ValueModel

_FEWEST_OUTCOMES = 30  # from which a pattern in them is no accident
_CLEARLY = 5  # standard errors by which outcomes must contradict ``untreated_outcome``


@dataclass(frozen=True)
class ModelChoice:
    """The user's models, or None for the defaults; ``names`` lists the levels and features."""

    behavior_model: Any
    cate_estimator: Any
    names: list[str]

    @classmethod
    def of(cls, schema: Schema, behavior_model: Any, cate_estimator: Any) -> "ModelChoice":
        """Match the user's models to the levels and features of a log."""
        levels = schema.logged_levels
        behavior_model, cate_estimator = clone((behavior_model, cate_estimator), safe=False)
        if isinstance(behavior_model, FrozenEstimator):
            behavior_model = _frozen_classifier(behavior_model, levels)
        names = [*(f"level={label}" for label in levels.labels), *schema.encoder.feature_names]
        return cls(behavior_model, cate_estimator, names)

    def response(self, sample: Sample) -> ResponseModel:
        """Give an untrained response model."""
        if isinstance(self.behavior_model, ChoiceMixture | None):
            return MixtureResponse.untrained(sample, self.behavior_model or ChoiceMixture())
        starts = MixtureResponse.untrained(sample, ChoiceMixture())
        return ClassifierResponse(self.behavior_model, starts)

    def outcome(self, sample: Sample, problem: Problem) -> OutcomeModel:
        """Give an untrained outcome model."""
        regression = OutcomeRegression.untrained(sample, problem.untreated_outcome)
        if self.cate_estimator is None:
            return regression
        if isinstance(self.cate_estimator, FrozenEstimator):
            return FrozenOutcome(regression, self.cate_estimator)
        return EconMLOutcome(regression, self.cate_estimator, self.names)

    def fit(self, sample: Sample, problem: Problem, rng: np.random.Generator) -> ValueModel:
        """Fit both models from scratch."""
        models = self.response(sample), self.outcome(sample, problem)
        return ValueModel.fit(problem, *models, sample, rng)


def check_models(behavior_model: Any, cate_estimator: Any) -> None:
    """Refuse a model that cannot do its job, before any work starts."""
    if isinstance(behavior_model, ChoiceMixture):
        if behavior_model.sharpness is not None and not behavior_model.sharpness > 0:
            raise ValueError(
                f"sharpness={behavior_model.sharpness!r} must be positive, or None to learn it."
            )
    elif behavior_model is not None:
        check_differentiable(behavior_model)
    if cate_estimator is not None:
        check_cate_estimator(cate_estimator)


def check_arms(sample: Sample, problem: Problem) -> None:
    """Refuse a history in which there is nothing to compare."""
    untreated_outcome = problem.untreated_outcome
    if not sample.treatment.any() or (sample.treatment.all() and untreated_outcome is None):
        known = " If you know what the untreated earn, state it with untreated_outcome=."
        raise ValueError(
            f"y column 'treatment' is {int(sample.treatment[0])} in the whole history: with one "
            "arm only, there is no effect to measure. Run a pilot that treats some people and not "
            f"others; see offers(..., explore=).{known if sample.treatment[0] else ''}"
        )
    untreated = sample.observed & ~sample.treatment
    awaited = problem.ignorable_delay and pd.notna(sample.id[~sample.treatment]).any()
    hopeless = not untreated.any() and not awaited
    if untreated_outcome is None and hopeless and sample.observed.sum() > _FEWEST_OUTCOMES:
        raise ValueError(
            "y column 'outcome' is blank for all the untreated, so there is nothing to compare the "
            "treated with. If you know what the untreated earn, state it with untreated_outcome=. "
            "If their outcomes are only slower, log an id and pass ignorable_delay=True."
        )
    if untreated_outcome is not None and untreated.sum() > _FEWEST_OUTCOMES:
        mean, error = mean_and_error(sample.outcome[untreated], sample.weight[untreated])
        if not np.isclose(mean, untreated_outcome, atol=_CLEARLY * error + TINY):
            raise ValueError(
                f"untreated_outcome={untreated_outcome!r}, but y column 'outcome' averages "
                f"{mean:.6g} among the untreated. Correct one, or pass None."
            )


def _frozen_classifier(frozen: FrozenEstimator, levels: Levels) -> FittedClassifier:
    """Take a fitted classifier of the level, by its label or its number, from the offers."""
    offers = [f"{OFFER}{label}" for label in levels.labels]
    differentiable(frozen)  # refuses one that was never fitted
    names = list(getattr(frozen, "feature_names_in_", offers))
    if frozen.n_features_in_ != len(levels) or (names != offers and set(names) & set(offers)):
        raise ValueError(
            f"The frozen behavior_model must have been fitted on just the columns "
            f"{preview(offers)}, in that order, since those are what it is given."
        )
    units = np.eye(len(levels))
    named = hasattr(frozen, "feature_names_in_")
    check_forward(frozen, pd.DataFrame(units, columns=names) if named else units)
    for known in (levels.labels.tolist(), range(len(levels))):
        if (codes := look_up(np.asarray(frozen.classes_), known)).min() >= 0:
            return FittedClassifier(frozen, False, codes, len(levels))
    raise ValueError(
        f"The frozen behavior_model predicts {preview(frozen.classes_)}, which are not among the "
        f"levels {preview(levels.labels)}. Fit it on y's 'level'."
    )
