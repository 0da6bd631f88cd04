"""The rivals' scikit-learn surface."""

from functools import partial
from typing import Any

from .._base import BaseLearner
from .._solvers.ascent import ascend
from .._solvers.cutoff import retrain
from .._solvers.gradient import PlainGradient
from .._solvers.rivals import EndToEndGradient, ParametricGradient, ZerothOrderGradient
from .._solvers.state import Solver
from .._typing import Columns


class _Rival(BaseLearner):
    """The parameters that every rival has."""

    def __init__(
        self,
        manipulable: Columns | None = None,
        *,
        levels: Any = None,
        cutpoints: Any = None,
        preprocessor: Any = None,
        cate_estimator: Any = None,
        cost: float | str = 0.0,
        untreated_outcome: float | None = None,
        random_state: Any = None,
    ) -> None:
        self.manipulable = manipulable
        self.levels = levels
        self.cutpoints = cutpoints
        self.preprocessor = preprocessor
        self.cate_estimator = cate_estimator
        self.cost = cost
        self.untreated_outcome = untreated_outcome
        self.random_state = random_state


class CutoffPolicy(_Rival):
    """Treat where the estimated effect exceeds the cost, ignoring the response.

    Under ``partial_fit`` this is repeated retraining.

    Parameters
    ----------
    manipulable, levels, cutpoints, preprocessor, cate_estimator : object, default=None
        As in :class:`~skstrategic.StrategicPolicyLearner`.
    cost, untreated_outcome, random_state : object
        As in :class:`~skstrategic.StrategicPolicyLearner`.

    Examples
    --------
    >>> from skstrategic.baselines import CutoffPolicy
    >>> from skstrategic.simulation import make_synthetic
    >>> X, y = make_synthetic().deploy(None, 1000, random_state=0)
    >>> rule = CutoffPolicy(random_state=0).fit(X, y)
    >>> bool((rule.predict(X) == (rule.effect(X) > 0)).all())
    True
    """

    def _solver(self) -> Solver:
        return retrain


class VanillaPolicyGradient(_Rival):
    """Take one gradient step per round as if nobody responded: Algorithm 1's warm-up, for ever.

    Parameters
    ----------
    manipulable, levels, cutpoints, preprocessor, cate_estimator : object, default=None
        As in :class:`~skstrategic.StrategicPolicyLearner`.
    hidden_layer_sizes, alpha, learning_rate, warmup_rounds : object
        As in :class:`~skstrategic.StrategicPolicyLearner` with ``solver="spg"``.
    cost, untreated_outcome, random_state : object
        As in :class:`~skstrategic.StrategicPolicyLearner`.
    """

    _method = PlainGradient()

    def __init__(
        self,
        manipulable: Columns | None = None,
        *,
        levels: Any = None,
        cutpoints: Any = None,
        preprocessor: Any = None,
        cate_estimator: Any = None,
        hidden_layer_sizes: tuple[int, ...] | None = None,
        alpha: float | None = None,
        learning_rate: float | None = None,
        warmup_rounds: int | None = None,
        cost: float | str = 0.0,
        untreated_outcome: float | None = None,
        random_state: Any = None,
    ) -> None:
        super().__init__(
            manipulable,
            levels=levels,
            cutpoints=cutpoints,
            preprocessor=preprocessor,
            cate_estimator=cate_estimator,
            cost=cost,
            untreated_outcome=untreated_outcome,
            random_state=random_state,
        )
        self.hidden_layer_sizes = hidden_layer_sizes
        self.alpha = alpha
        self.learning_rate = learning_rate
        self.warmup_rounds = warmup_rounds

    def _solver(self) -> Solver:
        return partial(ascend, self._method)


class EndToEndPolicyGradient(VanillaPolicyGradient):
    """Model the response from the fixed features and the policy's parameters, not its offers.

    It learns the response from its own rounds under ``partial_fit``. A pooled log does not hold
    the policies' parameters, so ``fit`` is vanilla.

    Parameters
    ----------
    manipulable, levels, cutpoints, preprocessor, cate_estimator : object, default=None
        As in :class:`VanillaPolicyGradient`.
    hidden_layer_sizes, alpha, learning_rate, warmup_rounds, cost : object
        As in :class:`VanillaPolicyGradient`.
    untreated_outcome, random_state : object, default=None
        As in :class:`VanillaPolicyGradient`.
    """

    _method = EndToEndGradient()


class ZerothOrderSearch(VanillaPolicyGradient):
    """After the warm-up, search at random, guided by one estimated value per round.

    It learns the response from its own rounds under ``partial_fit``. A pooled log does not hold
    the policies' parameters, so ``fit`` is vanilla.

    Parameters
    ----------
    manipulable, levels, cutpoints, preprocessor, cate_estimator : object, default=None
        As in :class:`VanillaPolicyGradient`.
    hidden_layer_sizes, alpha, learning_rate, warmup_rounds, cost : object
        As in :class:`VanillaPolicyGradient`.
    untreated_outcome, random_state : object, default=None
        As in :class:`VanillaPolicyGradient`.
    """

    _method = ZerothOrderGradient()


class ParametricPerformativeGradient(VanillaPolicyGradient):
    """Follow the performative gradient of Izzo, Ying and Zou (2021), on the mix of levels.

    It learns the response from its own rounds under ``partial_fit``. A pooled log does not hold
    the policies' parameters, so ``fit`` is vanilla.

    Parameters
    ----------
    manipulable, levels, cutpoints, preprocessor, cate_estimator : object, default=None
        As in :class:`VanillaPolicyGradient`.
    hidden_layer_sizes, alpha, learning_rate, warmup_rounds, cost : object
        As in :class:`VanillaPolicyGradient`.
    untreated_outcome, random_state : object, default=None
        As in :class:`VanillaPolicyGradient`.
    """

    _method = ParametricGradient()
