"""The learner."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ._base import BaseLearner
from ._core.params import check_params
from ._core.sample import People
from ._estimation.value_model import ValueModel
from ._fitted import classifier_inputs, predict_reports
from ._io.adapter import as_it_sees, our_policy, try_levels
from ._io.table import Table
from ._numerics.fitting import one_thread
from ._policies.lottery import Lottery, pilot
from ._policies.published import PublishedPolicy
from ._solvers.ascent import ascend
from ._solvers.gradient import StrategicGradient
from ._solvers.planner import Plan, plan
from ._solvers.state import Solver
from ._typing import Array, Column, Columns
from .behavior import ChoiceMixture
from .evaluation._explain import column_table, person_table
from .evaluation._impact import Comparison, groups_of, impact_table, lottery_table
from .evaluation._policy_table import policy_table
from .evaluation._sample import matching

_PRICED_MENUS = 256  # of a pilot's, which give its cost to a few percent


class StrategicPolicyLearner(BaseLearner):
    """Learn whom to treat when people move some features in response to the policy.

    From logs of past offers it learns how people respond, what treatment does and how much of
    their movement is faked, and publishes the offers that are worth most after the response.

    Parameters
    ----------
    manipulable : str, int or list of them, default=None
        Name or position of each movable column. None finds them from the log's ``level``. With
        several, a level is a combination of theirs, in the order of ``itertools.product``, and is
        spelt as in ``2|low``. There may be 100 levels in all.
    levels : list, default=None
        The levels in order; for several columns, a list or None for each. None takes them from
        the log: numbers sorted, names in the order of its columns.
    cutpoints : list, default=None
        Band edges, where a movable column is a continuous score; for several columns, a list or
        None for each. They must be the edges that were logged, or some of them. A score on an edge
        is in the band above.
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
    policy_class : {"network", "scorecard", "tree"}, default="network"
        How people are assigned their menu of offers. A scorecard adds up points for a few bins
        of each column, and has a menu for each band of the total. A tree has one for each leaf.
        Both fit on a page; see :meth:`policy_table`.
    max_segments : int, default=None
        The most bands or leaves. None means 10 bands, or 16 leaves.
    monotonic_cst : dict or array-like of shape (n_features,), default=None
        By column, 1 if no offer may fall as it rises, -1 if none may rise, and otherwise 0. It
        needs a scorecard or a tree.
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
        as a share of the value at stake: what the best policy found earns beyond treating nobody,
        or what settling the doubt would add, if that is more.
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
    budget : float, default=None
        A cap on the mean ``cost`` spent per person, treated or not, after people respond.
    monotone : bool, default=False
        Never offer less at a higher level of any movable column.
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
        One row per update. ``value``, ``share_treated``, ``share_moved`` and ``spending`` are
        forecasts for the new policy, and ``gradient_norm`` is the slope of the value where the
        solver stopped.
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
        manipulable: Columns | None = None,
        *,
        levels: Any = None,
        cutpoints: Any = None,
        preprocessor: Any = None,
        cate_estimator: Any = None,
        behavior_model: Any = None,
        policy_class: str = "network",
        max_segments: int | None = None,
        monotonic_cst: Any = None,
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
        budget: float | None = None,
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
        self.policy_class = policy_class
        self.max_segments = max_segments
        self.monotonic_cst = monotonic_cst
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
        self.budget = budget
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

    def policy_table(self, X: Any = None) -> pd.DataFrame:
        """Give the whole policy, in X's own column names and units.

        Parameters
        ----------
        X : array-like or dataframe of shape (n_samples, n_features), default=None
            The people whose ``share`` in each row is given. None takes those of recent rounds.

        Returns
        -------
        DataFrame
            For a scorecard, the ``points`` for the ``values`` of each ``column``, and then the
            offers by level for each band of the total. For a tree, each leaf's conditions and
            offers. A network cannot be printed, so it gives just its menus.
        """
        self._check_fitted()
        people = self._state.buffer.population if X is None else self._schema.people(self._table(X))
        return policy_table(self._policy, self._schema, people)

    def explain(self, X: Any) -> pd.DataFrame:
        """Describe the choice that each person faces, from the level where X has them.

        Parameters
        ----------
        X : array-like or dataframe of shape (n_samples, n_features)
            People, with the level that they report now.

        Returns
        -------
        DataFrame
            A row per person, with their ``level``, each ``offer_<level>`` and the main ``reasons``
            for those. ``next_level`` is the cheapest move that raises their offer, to
            ``next_offer``, at a ``next_cost`` for a typical person where being treated is worth 1.
            ``move_probability`` is their chance of moving to a higher offer. ``predicted_level``
            is where they most likely end, which adds ``offer_gain`` to their offer and
            ``value_gain`` to our value.
        """
        table, policy = self._table(X), self._policy
        assert isinstance(policy, PublishedPolicy)
        return person_table(self._value_model(), policy, self._schema, table, self._offers(table))

    def movement(self) -> pd.DataFrame:
        """Describe what was learned of each movable column.

        Returns
        -------
        DataFrame
            A row per column. ``cost_up`` and ``cost_down`` are what one step costs a typical
            person, where being treated is worth 1. ``faking_share`` is the part of the effect's
            rise along the column that movers do not gain; it stays near a half until some have
            moved. ``share_moved`` is how many people the policy is forecast to move in it.
        """
        self._check_fitted()
        people = self._state.buffer.population
        offers = self._policy.offers(people) * self._policy.constraints.eligible(people)
        return column_table(self._value_model(), self._schema, people, offers)

    def impact(
        self,
        X: Any,
        by: Any = None,
        *,
        baseline: Any = None,
        explore: float | str = 0.0,
        confidence_level: float = 0.95,
    ) -> pd.DataFrame:
        """Compare the policy with the incumbent, once people have responded to each.

        Parameters
        ----------
        X : array-like or dataframe of shape (n_samples, n_features)
            People, with the level that they reported under the baseline.
        by : str, int or array-like of shape (n_samples,), default=None
            A column of X, or a label for each person, by which to group.
        baseline : object, default=None
            The incumbent, as in :func:`offers`. None takes the policy of the last round logged.
        explore : "auto" or float, default=0.0
            Also cost a lottery around the new policy, as in :func:`offers`.
        confidence_level : float, default=0.95
            The coverage of the intervals. They count chance, the models' doubt and untried arms.

        Returns
        -------
        DataFrame
            A row per group, with ``n_samples`` and four measures: ``share_treated``, ``value``,
            ``share_moved`` and ``move_cost``, which is what moving costs people where being
            treated is worth 1. Each comes as ``_before`` (the baseline), ``_after``,
            ``_difference`` and ``_ratio``, the last two with ``_low`` and ``_high``; the bare
            ``share_moved`` is after. With ``explore`` there are also the ``lottery_share``, the
            ``lottery_cost`` per person, and the number of ``decisions_changed``.
            ``lottery_cost_high`` supposes that untried arms fall short by their effect plus twice
            the outcomes' spread. A loss of a kind that the log never saw can be larger.
        """
        check_params(explore=explore, confidence_level=confidence_level)
        table, schema, model = self._table(X), self._schema, self._value_model()
        people, groups = schema.people(table), groups_of(table, by)
        offers = self._baseline_offers(baseline, table, people), self._offers(table)
        comparison = Comparison(
            people, schema.movable.read(table), *offers, np.ones_like(offers[1])
        )
        overlap = self._state.overlap if isinstance(self._state, Plan) else None
        with one_thread():
            found = impact_table(model, overlap, comparison, groups, confidence_level, self._seed)
            if explore:
                lottery, picks = self._lottery(explore, people)
                costs = lottery_table(model, overlap, lottery, picks, comparison, groups)
                found[costs.columns] = costs.to_numpy()
        return found

    def _baseline_offers(self, baseline: Any, table: Table, people: People) -> Array:
        schema = self._schema
        if baseline is None:
            return self._state.buffer.policies[0].offers(people) * self._eligible(table)
        if (ours := our_policy(baseline)) is not None:
            return ours._offers(as_it_sees(baseline, table.data))[matching(ours._schema, schema)]
        return try_levels(baseline, table, schema.movable)

    def _lottery(self, explore: float | str, people: People) -> tuple[Lottery, Array]:
        """Give a lottery over the logged levels, and each person's row of its chances."""
        policy, everyone = self._policy, np.zeros(len(people), int)
        assert isinstance(policy, PublishedPolicy)
        if explore == "auto" and policy.lottery:
            return policy.lottery, policy.picks(people)
        share, rng = 0 if isinstance(explore, str) else explore, np.random.default_rng(self._seed)
        lottery = pilot(policy.constraints, share, policy.pilot_share, rng, _PRICED_MENUS)
        return replace(lottery, menus=lottery.menus[self._schema.groups]), everyone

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
        spg, readable = self.solver == "spg", self.policy_class != "network"
        limited = self.max_treated is not None or self.budget is not None
        conflicts = {
            "ChoiceMixture needs the default solver, 'plan'. Pass a classifier.": (
                spg and isinstance(self.behavior_model, ChoiceMixture)
            ),
            "max_treated or budget together with binary_offers needs solver='plan'.": (
                spg and self.binary_offers and limited
            ),
            "A scorecard or a tree needs solver='plan'.": spg and readable,
            "A scorecard or a tree is written in X's own columns, so it takes no preprocessor.": (
                readable and self.preprocessor is not None
            ),
            "monotonic_cst and max_segments need policy_class='scorecard' or 'tree': a network "
            "cannot guarantee them.": (
                not readable and (self.monotonic_cst is not None or self.max_segments is not None)
            ),
            "budget caps what is spent on cost, which is 0. Say what treating costs with cost=.": (
                self.budget is not None and self.cost == 0
            ),
        }
        for message in (message for message, found in conflicts.items() if found):
            raise ValueError(message)
        return params

    def _solver(self) -> Solver:
        return plan if self.solver == "plan" else partial(ascend, StrategicGradient())
