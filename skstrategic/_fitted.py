"""The fitted models as users meet them: printable, and callable on their own columns."""

from functools import partial
from typing import Any

import numpy as np

from ._core.interfaces import OutcomeModel, ResponseModel
from ._core.params import check_params
from ._io.adapter import read_offers
from ._io.schema import Schema
from ._numerics.arrays import at_level
from ._outcome.plugged import EconMLOutcome, FrozenOutcome
from ._typing import Array
from .behavior import ChoiceMixture
from .behavior._classifier import inputs


class EffectModel:
    """An outcome model's effects, for people who are really at the level they report."""

    def __init__(self, schema: Schema, outcome: OutcomeModel) -> None:
        self._schema, self._outcome = schema, outcome

    def effect(self, X: Any) -> Array:
        """Estimate what treating each person adds to their outcome."""
        table = self._schema.table(X)
        level = self._schema.movable.read(table)
        parts = [
            at_level(self._outcome.predict(people).effect.non_mover, level[rows])
            for rows, people in self._schema.batches(table)
        ]
        return np.concatenate(parts)

    def effect_interval(self, X: Any, confidence_level: float = 0.95) -> tuple[Array, Array]:
        """Give the lower and upper ends of an interval around each effect."""
        check_params(confidence_level=confidence_level)
        table = self._schema.table(X)
        level = self._schema.movable.read(table)
        parts = [
            self._outcome.effect_interval(people, level[rows], confidence_level)
            for rows, people in self._schema.batches(table)
        ]
        low, high = np.concatenate(parts, axis=1)
        return low, high

    def __repr__(self) -> str:
        return f"EffectModel({self._outcome})"

    def _inputs(self, X: Any) -> Any:
        table = self._schema.table(X)
        if not isinstance(self._outcome, EconMLOutcome) or self._outcome.fitted is None:
            return X
        features, level = self._schema.people(table).features, self._schema.movable.read(table)
        return self._outcome.fitted.inputs(features, level)


def cate_estimator(schema: Schema, outcome: OutcomeModel) -> Any:
    """Give ``cate_estimator_``: the user's kind of estimator, wherever that is what predicts."""
    if isinstance(outcome, FrozenOutcome):
        return outcome.estimator
    if isinstance(outcome, EconMLOutcome):
        return (
            outcome.fitted.estimator if outcome.fitted else EffectModel(schema, outcome.regression)
        )
    return EffectModel(schema, outcome)


def behavior_model(schema: Schema, behavior: Any) -> Any:
    """Give ``behavior_model_``."""
    estimator = behavior and behavior.estimator
    if isinstance(estimator, ChoiceMixture):
        estimator._predict = partial(predict_reports, schema, behavior)
    return estimator


def predict_reports(schema: Schema, response: ResponseModel, X: Any, offers: Any) -> Array:
    """Give each person's probability of reporting each of the policy's levels."""
    return schema.movable.free.summed(response.reports(*_offers_and_features(schema, X, offers))).T


def classifier_inputs(schema: Schema, classifier: Any, X: Any, offers: Any) -> Array:
    """Lay out the X of a fitted behaviour classifier."""
    if not hasattr(classifier, "classes_"):
        raise ValueError(
            f"behavior_model_ is {classifier!r}, not a fitted classifier. Use predict_response."
        )
    shown, features = _offers_and_features(schema, X, offers)
    sees_people = getattr(classifier, "n_features_in_", len(shown)) > len(shown)
    return inputs(shown, features, sees_people)


def _offers_and_features(schema: Schema, X: Any, offers: Any) -> tuple[Array, Array]:
    table = schema.table(X)
    return read_offers(offers, table, schema.levels)[schema.groups], schema.people(table).features
