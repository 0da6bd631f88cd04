"""The learner."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ._base import BaseLearner
from ._estimation.value_model import ValueModel
from ._fitted import classifier_inputs, predict_reports
from ._numerics.fitting import one_thread
from ._solvers.ascent import ascend
from ._solvers.gradient import StrategicGradient
from ._solvers.planner import Plan, plan
from ._solvers.state import Solver
from ._typing import Array, Column
from .behavior import ChoiceMixture
from .evaluation._explain import impact_table, person_table


class StrategicPolicyLearner(BaseLearner):
    """Learn whom to treat when people move one feature in response to the policy.

    From logs of past offers it learns how people respond, what treatment does and how much of
    their movement is faked, and publishes the offers that are worth most after the response.

    Parameters
    ----------
    manipulable : str or int, default=None
        Name or position of the movable column. None finds it from the log's ``level``.
    levels : list, default=None
        The levels in order, at most 50. None takes them from the log: numbers sorted, names in
        the order of its columns.
    cutpoints : list of float, default=None
        Band edges, where the movable column is a continuous score. They must be the edges that
        were logged, or some of them. A score on an edge is in the band above.
    preprocessor : transformer, default=None
        Fitted once on the raw X, and then applied by the learner, so it may mix the level into
        other columns. Text, missing values and scaling need none.
    cate_estimator : EconML estimator, default=None
        Estimates the effect; it is copied, and given the logged propensities if it can take
        them. One in a ``FrozenEstimator`` is used as it is, on X's own columns. None uses a
        hierarchical linear model, plus a network if the data call for one.
    behavior_model : classifier, default=None
        Predicts the level from the offers: ``MLPClassifier``, ``GaussianProcessClassifier`` or
        ``LogisticRegression``, bare or behind scalers, or a registered model. One in a
        ``FrozenEstimator`` is used as it is, on the offers alone. None uses
        :class:`~skstrategic.behavior.ChoiceMixture`, or under ``"spg"`` a small network.
    solver : {"plan", "spg"}, default="plan"
        ``"plan"`` optimises against the fitted models after every round. ``"spg"`` is Algorithm 1
        of Chen, Chen and Li, which takes one gradient step per round.
    hidden_layer_sizes : tuple of int, default=None
        The policy network. None means ``(64,)``, or ``(50,)`` under ``"spg"``.
    alpha : float, default=None
        L2 penalty on the policy network's weights. None means 1e-4, or 0 under ``"spg"``.
    learning_rate : float, default=None
        Step size for the policy network. None means 0.03, or 0.1 under ``"spg"``.
    max_loss : float, default=0.05
        The most that a round, lottery included, may plausibly earn below the policy last logged,
        as a share of the value at stake: what the best policy found earns beyond treating nobody.
        Rules such as ``max_treated`` come first. ``"spg"`` has no such guard.
    exploration : float, default=1.0
        How much value the lottery of ``offers(..., explore="auto")`` spends, as a multiple of what
        the remaining doubt is estimated to cost. 0 turns it off. ``"spg"`` has none.
    warmup_rounds : int, default=None
        Rounds in which the policy ignores the response. None means 0, or 30 under ``"spg"``.
    objective : {"effect", "outcome"}, default="effect"
        ``"outcome"`` maximises the mean outcome, which also counts what improving does for the
        untreated.
    cost : float or str, default=0.0
        The cost of treating someone in the outcome's units, or the column of X that holds it.
    untreated_outcome : float, default=None
        The outcome of everyone untreated, if it is known: a declined loan earns 0.
    ignorable_delay : bool, default=False
        State that how soon an outcome arrives depends on the arm and on X alone. Otherwise a
        partly arrived round is checked against ripe ones, or without any adds to the doubt.
    max_treated : float, default=None
        A cap on the share treated after people respond.
    monotone : bool, default=False
        Never offer less at a higher level.
    binary_offers : bool, default=False
        Make every offer 0 or 1.
    ineligible : str or int, default=None
        A column of X that is true for people who must not be treated.
    random_state : int, RandomState or Generator, default=None
        An integer gives the same policy from the same logs.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    levels_ : ndarray of shape (n_levels,)
        The levels, in order.
    cate_estimator_ : object
        The fitted copy of ``cate_estimator``; see :meth:`cate_inputs`. The default model prints a
        summary, and has ``effect`` and ``effect_interval``.
    behavior_model_ : estimator
        The fitted behaviour model; see :meth:`behavior_inputs`. None
        during the warm-up of ``"spg"``.
    history_ : DataFrame
        One row per update. ``value``, ``share_treated`` and ``share_moved`` are forecasts for
        the new policy, and ``gradient_norm`` is the slope of the value where the solver stopped.
        ``value`` is NaN while over a quarter of even the ripest rounds' outcomes are pending.
        ``log_loss`` is the behaviour model's on the round, before learning from it (but after,
        in the first). ``faking_share`` is the part of the movers' apparent change in effect that
        is not real, from 0 for improving to 1 for faking; NaN while nobody moves.
        ``realised_value`` and ``realised_share_treated`` are of the round just learned from,
        lottery included, and each ``forecast_`` is what was expected of that round beforehand. A
        :class:`DriftWarning` says when they clearly depart.
    classes_ : ndarray of shape (2,)
        The decisions, 0 and 1.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they had any.

    Examples
    --------
    >>> from skstrategic import StrategicPolicyLearner
    >>> from skstrategic.simulation import make_synthetic
    >>> population = make_synthetic()
    >>> X, y = population.deploy("pilot", 4000, random_state=0)
    >>> learner = StrategicPolicyLearner(random_state=0).fit(X, y)
    >>> population.value(learner) > 1.3 * population.cutoff_value()
    True
    """

    behavior_model_: Any

    def __init__(
        self,
        manipulable: Column | None = None,
        *,
        levels: Any = None,
        cutpoints: Any = None,
        preprocessor: Any = None,
        cate_estimator: Any = None,
        behavior_model: Any = None,
        solver: str = "plan",
        hidden_layer_sizes: tuple[int, ...] | None = None,
        alpha: float | None = None,
        learning_rate: float | None = None,
        max_loss: float = 0.05,
        exploration: float = 1.0,
        warmup_rounds: int | None = None,
        objective: str = "effect",
        cost: float | str = 0.0,
        untreated_outcome: float | None = None,
        ignorable_delay: bool = False,
        max_treated: float | None = None,
        monotone: bool = False,
        binary_offers: bool = False,
        ineligible: Column | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.manipulable = manipulable
        self.levels = levels
        self.cutpoints = cutpoints
        self.preprocessor = preprocessor
        self.cate_estimator = cate_estimator
        self.behavior_model = behavior_model
        self.solver = solver
        self.hidden_layer_sizes = hidden_layer_sizes
        self.alpha = alpha
        self.learning_rate = learning_rate
        self.max_loss = max_loss
        self.exploration = exploration
        self.warmup_rounds = warmup_rounds
        self.objective = objective
        self.cost = cost
        self.untreated_outcome = untreated_outcome
        self.ignorable_delay = ignorable_delay
        self.max_treated = max_treated
        self.monotone = monotone
        self.binary_offers = binary_offers
        self.ineligible = ineligible
        self.random_state = random_state
        self.verbose = verbose

    def predict_response(self, X: Any, offers: Any = None) -> Array:
        """Predict which level people with these fixed features will report.

        Parameters
        ----------
        X : array-like or dataframe of shape (n_samples, n_features)
            People. The level that they report now plays no part.
        offers : array-like of shape (n_samples, n_levels), default=None
            What they are offered; None means the learner's own offers.

        Returns
        -------
        ndarray of shape (n_samples, n_levels)
            The probability of each level.
        """
        table = self._table(X)
        offers = self._offers(table)[self._schema.firsts].T if offers is None else offers
        return predict_reports(self._schema, self._value_model().response, X, offers)

    def behavior_inputs(self, X: Any, offers: Any) -> Array:
        """Give people and their offers in the form that a classifier in ``behavior_model_`` takes.

        Parameters
        ----------
        X : array-like or dataframe of shape (n_samples, n_features)
            People.
        offers : array-like of shape (n_samples, n_levels)
            What they are offered.

        Returns
        -------
        ndarray of shape (n_samples, n_inputs)
            The offers, and then the encoded features if the classifier was given them.
        """
        self._check_fitted()
        return classifier_inputs(self._schema, self.behavior_model_, X, offers)

    def explain(self, X: Any) -> pd.DataFrame:
        """Describe the choice that each person faces, from the level where X has them.

        Parameters
        ----------
        X : array-like or dataframe of shape (n_samples, n_features)
            People, before they respond.

        Returns
        -------
        DataFrame
            A row per person: their ``level``, each ``offer_<level>``, the likeliest level after
            responding (``predicted_level``), the ``move_probability``, and what that likeliest
            move adds to their own offer (``offer_gain``) and to our value (``value_gain``).
        """
        table = self._table(X)
        return person_table(self._value_model(), self._schema, table, self._offers(table))

    def impact(self, X: Any, by: Any = None) -> pd.DataFrame:
        """Sum up what the policy does to a population, before and after it responds.

        Parameters
        ----------
        X : array-like or dataframe of shape (n_samples, n_features)
            People. Their starting levels come from the response model, so X may be from a log.
        by : str, int or array-like of shape (n_samples,), default=None
            A column of X, or a label for each person, by which to group.

        Returns
        -------
        DataFrame
            A row per group: ``n_samples``, ``share_moved``, and ``share_treated`` and ``value``
            each with ``_before`` and ``_after``.
        """
        table = self._table(X)
        return impact_table(self._value_model(), self._schema, table, self._offers(table), by)

    def _value_model(self) -> ValueModel:
        """Algorithm 1 keeps no model of where people start, so one is fitted when asked for."""
        state, models = self._state, self._settings.models
        if isinstance(state, Plan):
            return state.model
        if models.behavior_model is not None and state.behavior is not None:
            models = replace(models, behavior_model=state.behavior)
        with one_thread():
            rng = np.random.default_rng(self._seed)
            return models.fit(state.buffer.sample, self._settings.problem, rng)

    def _checked(self, resume: bool) -> dict[str, Any]:
        params = super()._checked(resume)
        if self.solver == "spg" and isinstance(self.behavior_model, ChoiceMixture):
            raise ValueError("ChoiceMixture needs the default solver, 'plan'. Pass a classifier.")
        if self.solver == "spg" and self.binary_offers and self.max_treated is not None:
            raise ValueError("max_treated together with binary_offers needs solver='plan'.")
        return params

    def _solver(self) -> Solver:
        return plan if self.solver == "plan" else partial(ascend, StrategicGradient())
