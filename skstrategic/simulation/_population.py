"""A population that responds to policies and knows their true value."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from .. import _deploy
from .._core.params import check_count, check_number, check_option
from .._io.adapter import our_policy
from . import _planner
from ._choice import Chooser, pick
from ._ladder import Ladder
from ._lattice import Lattice
from ._reference import Reference, Summary

_REFERENCE_DRAWS = 8  # draws of private traits for each member of the reference crowd
_ONE_LADDER = ("stepwise", "straight")


@dataclass(frozen=True, eq=False, repr=False)
class Population:
    """People who pick their level in response to a policy.

    Each person has fixed features and a starting level. They see their offers, pick a level by
    its offer less the cost of getting there, and are treated at random with that level's offer.
    :meth:`deploy` samples this process and :meth:`value` sums over it.

    Parameters
    ----------
    features : pandas.DataFrame, callable or None
        The fixed features: a table whose rows are drawn with replacement, or a function
        ``(n_samples, rng) -> DataFrame``. None means that there are none.
    levels : array-like of shape (n_rungs,)
        The values of the movable column, in order. With `cutpoints`, increasing scores.
    start : array-like of shape (n_rungs,) or callable
        The relative chance of starting at each of `levels`, or a function from the fixed features
        to an array of shape (n_samples, n_rungs) of such chances.
    effect : callable
        The mean effect of treatment, given a frame of the movable column and the fixed features.
    untreated : callable, default=None
        The mean outcome without treatment, given the same frame. None means 0.
    own_start : array-like of shape (n_rows,), default=None
        With a table of `features`, the position in `levels` at which each row really starts.
        `start` is then only what the planner of :meth:`best_value` can tell from the features.
    manipulable : str or list of str, default="level"
        The name of the movable column. With several, `levels` has a list for each, and `start`
        a chance for each of their combinations, in the order of ``itertools.product``. Then
        `cutpoints`, `max_score`, `cost`, `cost_down` and `faking` may each be a list too, with an
        entry for each column. Costs add up, and rules of thumb and failed steps are refused.
    cutpoints : array-like, default=None
        Band edges, each one of `levels`. X then carries the score and the log its band. People
        who change band go to the nearest score within the new one.
    max_score : float, default=None
        Makes a banded score continuous: each of `levels` stands for the interval up to the next,
        and the last for the interval up to `max_score`. True values use the intervals' centres.
    cost : float or array-like of shape (n_levels, n_levels), default=0.1
        The cost of moving one level (with `cutpoints`, one unit of the score), where being treated
        is worth 1. Or a matrix of start by destination, in which ``inf`` forbids a move.
    cost_down : float, default=None
        The cost of moving down one level or unit, if it differs from `cost`.
    cost_spread : float or frozen scipy distribution, default=0.0
        Each person's costs are multiplied by a private factor: log-normal with median 1 and this
        standard deviation of the logarithm, or drawn from this distribution.
    response : {"best", "softmax", "noisy", "stepwise", "straight"}, default="best"
        People take the level of highest utility (staying put in a tie), draw one from a softmax
        of the utilities, or take the highest after Gaussian noise is added to each. Or they follow
        a rule of thumb: go one level at a time while that pays, or read their offers as the
        straight line that fits them best.
    sharpness : float, default=5.0
        The factor on the utilities under ``response="softmax"``.
    utility_noise : float, default=0.1
        The standard deviation of the noise under ``response="noisy"``.
    inert : float, default=0.0
        The share of people who never move.
    distortion : float, default=1.0
        An offer p feels like ``exp(-(-log(p)) ** distortion)``. Below 1, people overrate small
        chances and underrate large ones.
    saturation : float, default=0.0
        An edge d over one's own offer feels like ``1 - exp(-saturation * d)``, scaled so that an
        edge of 1 feels like 1. The higher it is, the more a small incentive does.
    step_failure : float, default=0.0
        The chance that a step towards the chosen level fails, which ends the attempt.
    lag : float, default=0.0
        The share of those who had not heard of a policy who still have not a round later. They
        act on an earlier one; see :meth:`deploy`. True values are for when everyone has heard.
    faking : float, default=0.0
        The weight of the starting level, against the reported one, in a person's effect and
        untreated outcome: 0 is pure improving and 1 pure faking.
    noise : float, default=0.0
        The standard deviation of the Gaussian noise in outcomes.
    loss_rate : float, default=0.0
        The chance that a treatment ends in a loss of `loss_size`. Treated outcomes are raised by
        the expected loss, so that the tail grows and the effect stays as it is.
    loss_size : float, default=100.0
        The size of such a loss.
    n_reference : int, default=4000
        The size of the fixed crowd on which true values are computed. They are repeatable, and
        all policies share the crowd's sampling error.

    See Also
    --------
    make_from_table : Build a population on a table of real people.

    Notes
    -----
    A population can be pickled if its functions can, so prefer named functions to lambdas.

    Examples
    --------
    >>> from skstrategic.simulation import Population
    >>> def effect(X):
    ...     return X["grade"].map({"low": -2.0, "mid": 1.0, "high": 3.0})
    >>> population = Population(
    ...     None, ["low", "mid", "high"], [1, 1, 1], effect, manipulable="grade", cost=0.4
    ... )
    >>> round(population.cutoff_value(), 2), round(population.best_value(), 2)
    (1.67, 3.0)
    >>> X, y = population.deploy([0, 0, 1], n_samples=100, random_state=0)
    >>> X["grade"].unique().tolist()
    ['high']
    """

    features: pd.DataFrame | Callable[[int, np.random.Generator], pd.DataFrame] | None
    levels: Any
    start: Any
    effect: Callable[[pd.DataFrame], Any]
    _: KW_ONLY
    untreated: Callable[[pd.DataFrame], Any] | None = None
    own_start: Any = None
    manipulable: Any = "level"
    cutpoints: Any = None
    max_score: Any = None
    cost: Any = 0.1
    cost_down: Any = None
    cost_spread: Any = 0.0
    response: str = "best"
    sharpness: float = 5.0
    utility_noise: float = 0.1
    inert: float = 0.0
    distortion: float = 1.0
    saturation: float = 0.0
    step_failure: float = 0.0
    lag: float = 0.0
    faking: Any = 0.0
    noise: float = 0.0
    loss_rate: float = 0.0
    loss_size: float = 100.0
    n_reference: int = 4000
    _best_values: dict[str, float] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        for share in self._by_column("faking"):
            check_number("faking", share, 0, 1)
        check_number("lag", self.lag, 0, 1, closed="left")
        check_number("noise", self.noise, 0)
        check_number("loss_rate", self.loss_rate, 0, 1)
        check_number("loss_size", self.loss_size, 0)
        check_count("n_reference", self.n_reference)
        if isinstance(self.features, pd.DataFrame) and len(self.features) == 0:
            raise ValueError("features has no rows. Pass None if there are no fixed features.")
        if not callable(self.effect):
            raise ValueError(f"effect={self.effect!r} must be a function of a frame of people.")
        if self.own_start is not None and not (
            isinstance(self.features, pd.DataFrame)
            and np.shape(self.own_start) == (len(self.features),)
            and np.isin(self.own_start, range(len(self._lattice.floors))).all()
        ):
            raise ValueError(
                "own_start needs a table of features, and a position in levels for each row."
            )
        _ = self._lattice, self._chooser  # these check the other arguments
        if len(self._lattice.names) > 1 and (self.step_failure or self.response in _ONE_LADDER):
            raise ValueError(
                f"step_failure and the responses {_ONE_LADDER} need one movable column."
            )

    def __repr__(self) -> str:
        return (
            f"Population(manipulable={self.manipulable!r}, n_levels={self.n_levels}, "
            f"response={self.response!r}, faking={self.faking})"
        )

    def __getstate__(self) -> dict[str, Any]:
        # The crowd is large and quick to rebuild.
        return {name: value for name, value in vars(self).copy().items() if name != "_reference"}

    @property
    def n_levels(self) -> int:
        """The number of levels, or bands, that a policy tells apart."""
        return self._lattice.n_levels

    @property
    def cost_matrix(self) -> np.ndarray:
        """The median person's cost of moving, by starting level and destination."""
        return self._reference.cost_matrix()

    def replace(self, **changes: Any) -> "Population":
        """Copy the population with some parameters changed.

        Parameters
        ----------
        **changes : dict
            New values of any parameters.

        Returns
        -------
        Population
            The changed copy.
        """
        return dataclasses.replace(self, **changes)

    def deploy(
        self,
        policy: Any = None,
        n_samples: int = 3000,
        random_state: Any = None,
        *,
        explore: float | str = "auto",
        earlier: Sequence[Any] = (),
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Publish a policy to a new batch of people and log what happens.

        Parameters
        ----------
        policy : estimator, callable, array-like of shape (n_levels,), "pilot" or None, default=None
            As in :func:`skstrategic.offers`, or the offers to make to everyone. None is a coin
            flip, and "pilot" draws each offer for each person uniformly from 0 to 1.
        n_samples : int, default=3000
            The number of people.
        random_state : int, Generator, RandomState or None, default=None
            Seeds the people, their choices and their outcomes.
        explore : "auto" or float, default="auto"
            The lottery, as in :func:`skstrategic.offers`; ``"auto"`` is none for a policy that asks
            for none. It applies to estimators and callables.
        earlier : sequence of policies, default=()
            Those published before, oldest first, on which people may still act under `lag`.

        Returns
        -------
        X : pandas.DataFrame
            The movable column as reported, then the fixed features.
        y : pandas.DataFrame
            The log, as from :func:`skstrategic.make_log`.
        """
        check_count("n_samples", n_samples)
        if isinstance(random_state, np.random.RandomState):
            random_state = random_state.randint(2**31)
        rng, lattice = np.random.default_rng(random_state), self._lattice
        features, drawn = self._draw_features(n_samples, rng)
        rung = pick(self._start_chances(features, drawn), rng)
        start = lattice.floors[rung] + lattice.widths[rung] * rng.random(lattice.floors[rung].shape)
        unmoved = self._frame(features, start)
        pilot = isinstance(policy, str) and policy == "pilot"
        lottery = rng.spawn(1)[0]  # its own stream, so that all policies meet the same people
        if pilot:
            offers = rng.random((n_samples, self.n_levels))
        else:
            offers = self._offers(policy, unmoved, explore, lottery)
        believed = self._believed(offers, unmoved, earlier, lottery)
        level, rows = self._draw_levels(believed, start, rng), np.arange(n_samples)
        X = self._frame(features, end := lattice.destinations(start)[rows, level])
        treatment = (rng.random(n_samples) < offers[rows, level]).astype(int)
        effect, untreated = self._blend(
            lambda at: self._means(self._frame(features, at)), start, end
        )
        luck = self.loss_size * (self.loss_rate - (rng.random(n_samples) < self.loss_rate))
        outcome = untreated + treatment * (effect + luck) + self.noise * rng.normal(size=n_samples)
        y = _deploy.make_log(
            X, outcome=outcome, treatment=treatment, offers=offers, **lattice.settings
        )
        return X, y

    def value(self, policy: Any, objective: str = "effect") -> float:
        """Compute a policy's true value once people have responded.

        Parameters
        ----------
        policy : estimator, array-like of shape (n_levels,) or None
            As in :meth:`deploy`.
        objective : {"effect", "outcome"}, default="effect"
            Count the effect on the treated alone, or everyone's whole outcome.

        Returns
        -------
        float
            The mean per person.
        """
        return self.summary(policy, objective).value

    def summary(
        self, policy: Any, objective: str = "effect", *, explore: float | str = 0.0
    ) -> Summary:
        """Compute a policy's true value, whom it treats and how it moves people.

        Parameters
        ----------
        policy : estimator, array-like of shape (n_levels,) or None
            As in :meth:`deploy`.
        objective : {"effect", "outcome"}, default="effect"
            As in :meth:`value`.
        explore : "auto" or float, default=0.0
            Count a lottery, as in :meth:`deploy`.

        Returns
        -------
        Summary
            The value, the shares treated and moving, and the mix of levels.
        """
        offers = self._offers(policy, self._reference.X, explore, 0)
        return self._reference.summary(offers, objective)

    def best_value(self, objective: str = "effect") -> float:
        """Find the value of the best policy, with full knowledge of the population.

        A planner searches the offers for each value of the fixed features. Like any policy, it
        cannot see a person's starting level or private costs. Thresholds, single levels and
        staircases are always tried, so the result is exact where one of those is best, as in the
        paper's design. Elsewhere it is a lower bound, which a good learner may pass by a little.
        The search takes up to a few seconds, and its result is kept.

        Parameters
        ----------
        objective : {"effect", "outcome"}, default="effect"
            As in :meth:`value`.

        Returns
        -------
        float
            The true value of the best policy found.
        """
        check_option("objective", objective, ("effect", "outcome"))
        if objective not in self._best_values:
            self._best_values[objective] = _planner.best_value(self._reference, objective)
        return self._best_values[objective]

    def cutoff_value(self, objective: str = "effect") -> float:
        """Compute the value of treating wherever the effect is positive before anyone moves.

        Parameters
        ----------
        objective : {"effect", "outcome"}, default="effect"
            As in :meth:`value`.

        Returns
        -------
        float
            That rule's true value once people have responded to it.
        """
        return self._reference.summary(self._reference.cutoff_offers(), objective).value

    def _by_column(self, name: str) -> list[Any]:
        """Give a parameter's value for each movable column."""
        value = getattr(self, name)
        if isinstance(self.manipulable, str):
            return [value]
        if not np.iterable(value):
            return [value] * len(self.manipulable)
        if len(entries := list(value)) != len(self.manipulable):
            raise ValueError(f"{name}={value!r} needs an entry for each of {self.manipulable}.")
        return entries

    @cached_property
    def _lattice(self) -> Lattice:
        parts = map(self._by_column, ("levels", "cutpoints", "max_score", "cost", "cost_down"))
        return Lattice(dict(zip(self._by_column("manipulable"), map(Ladder, *parts))))

    @cached_property
    def _chooser(self) -> Chooser:
        return Chooser(*(getattr(self, rule.name) for rule in dataclasses.fields(Chooser)))

    @cached_property
    def _reference(self) -> Reference:
        rng, lattice = np.random.default_rng(20_240_229), self._lattice
        features, drawn = self._reference_features(rng)

        def means(at: np.ndarray) -> np.ndarray:
            positions, index = np.unique(at.reshape(-1, at.shape[-1]), return_inverse=True, axis=0)
            frames = (self._frame(features, np.tile(p, (len(features), 1))) for p in positions)
            found = np.stack([self._means(frame) for frame in frames], axis=1)
            return found[:, index.reshape(at.shape[:-1])]

        ends = lattice.destinations(lattice.centres).swapaxes(0, 1)
        effect, untreated = self._blend(means, lattice.centres, ends)
        return Reference(
            lattice=lattice,
            chooser=self._chooser,
            X=self._frame(features, np.resize(lattice.centres, (len(features), ends.shape[-1]))),
            traits=self._chooser.draw(_REFERENCE_DRAWS, len(features), self.n_levels, rng),
            start=np.ascontiguousarray(self._start_chances(features, drawn).T),
            guess=np.ascontiguousarray(self._start_chances(features).T),
            effect=np.ascontiguousarray(effect),
            untreated=np.ascontiguousarray(untreated),
        )

    def _offers(
        self, policy: Any, X: pd.DataFrame, explore: float | str = 0.0, random_state: Any = None
    ) -> np.ndarray:
        if hasattr(policy, "predict_proba") or callable(policy):
            if (ours := our_policy(policy)) is not None:
                ours._check_fitted()
                self._lattice.check_policy(ours)
            explore = 0.0 if explore == "auto" and ours is None else explore
            lottery = {"explore": explore, "id": np.arange(len(X)), "random_state": random_state}
            return _deploy.offers(policy, X, **self._lattice.settings, **lottery)
        shared = np.full(self.n_levels, 0.5) if policy is None else np.asarray(policy)
        is_vector = shared.shape == (self.n_levels,) and shared.dtype.kind in "biuf"
        if not is_vector or not np.all((shared >= 0) & (shared <= 1)):
            raise ValueError(
                f"policy={policy!r} must have predict_proba, or be a function, {self.n_levels} "
                "offers from 0 to 1, or None for a coin flip. deploy also takes 'pilot'."
            )
        return np.tile(shared.astype(float), (len(X), 1))

    def _believed(
        self, offers: np.ndarray, X: pd.DataFrame, earlier: Sequence[Any], rng: np.random.Generator
    ) -> np.ndarray:
        """Give the offers on which people act."""
        believed, age = offers.copy(), rng.geometric(1 - self.lag, len(X)) - 1
        age = np.minimum(age, len(earlier))
        for back in np.unique(age[age > 0]):
            believed[age == back] = self._offers(earlier[-back], X[age == back])
        return believed

    def _draw_features(self, n_samples: int, rng: np.random.Generator) -> tuple[pd.DataFrame, Any]:
        """Draw people; from a table, also give their rows."""
        if self.features is None:
            return pd.DataFrame(index=pd.RangeIndex(n_samples)), None
        if isinstance(self.features, pd.DataFrame):
            rows = rng.integers(len(self.features), size=n_samples)
            return self.features.iloc[rows].reset_index(drop=True), rows
        drawn = self.features(n_samples, rng) if callable(self.features) else self.features
        if not isinstance(drawn, pd.DataFrame) or len(drawn) != n_samples:
            raise ValueError(
                f"features gave a {type(drawn).__name__} of shape {np.shape(drawn)}. Pass a pandas "
                "DataFrame, or a function that returns one with n_samples rows."
            )
        return drawn.reset_index(drop=True), None

    def _reference_features(self, rng: np.random.Generator) -> tuple[pd.DataFrame, Any]:
        if not isinstance(self.features, pd.DataFrame):
            return self._draw_features(self.n_reference, rng)
        # No row counts more than another, so that a small table has no sampling error.
        rows = rng.permutation(len(self.features))[: self.n_reference]
        rows = np.tile(rows, self.n_reference // len(rows))
        return self.features.iloc[rows].reset_index(drop=True), rows

    def _start_chances(self, features: pd.DataFrame, rows: Any = None) -> np.ndarray:
        shape = (len(features), len(self._lattice.floors))
        if self.own_start is not None and rows is not None:
            return np.eye(shape[1])[np.asarray(self.own_start, int)[rows]]
        chances = np.asarray(self.start(features) if callable(self.start) else self.start, float)
        if chances.shape not in (shape, shape[1:]):
            raise ValueError(
                f"start gave shape {chances.shape}. Give one chance for each of the {shape[1]} "
                "levels, for everyone or for each person."
            )
        total = chances.sum(axis=-1, keepdims=True)
        if np.any(chances < 0) or not np.all((total > 0) & np.isfinite(total)):
            raise ValueError(
                f"start gave chances from {chances.min()} to {chances.max()}. They must be finite, "
                "non-negative and, for each person, not all 0."
            )
        return np.broadcast_to(chances / total, shape)

    def _draw_levels(
        self, offers: np.ndarray, start: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        quantiles = rng.uniform(1e-12, 1, (self.n_levels + 1, 1, len(start)))
        traits = self._chooser.traits_at(quantiles[0], quantiles[1:])
        costs, home = self._lattice.costs(start).T[:, None], self._lattice.level_of(start)[None]
        return pick(self._chooser.choose(offers.T, costs, home, traits)[:, 0].T, rng)

    def _frame(self, features: pd.DataFrame, position: np.ndarray) -> pd.DataFrame:
        if clashes := [name for name in self._lattice.names if name in features.columns]:
            raise ValueError(
                f"manipulable={clashes[0]!r} is also a fixed feature. Drop it from features, "
                "or use make_from_table."
            )
        return pd.concat([pd.DataFrame(self._lattice.report(position)), features], axis=1)

    def _means(self, X: pd.DataFrame) -> np.ndarray:
        """The effect and the untreated outcome of people truly at X; shape (2, n)."""
        means = np.zeros((2, len(X)))
        for row, name in enumerate(("effect", "untreated")):
            if (function := getattr(self, name)) is None:
                continue
            values = np.asarray(function(X), dtype=float)
            if values.shape not in ((), (len(X),)) or not np.isfinite(values).all():
                raise ValueError(
                    f"{name} returned shape {values.shape} with {np.sum(~np.isfinite(values))} "
                    f"values missing or infinite. Return one number for each of the {len(X)} rows."
                )
            means[row] = values
        return means

    def _blend(
        self, means: Callable[[np.ndarray], np.ndarray], start: np.ndarray, end: np.ndarray
    ) -> np.ndarray:
        """Average the ``means`` over which columns' moves are faked, and so leave the start."""
        shares = np.array(self._by_column("faking"))
        corners = np.array(list(product([True, False], repeat=len(shares))))
        weights = np.where(corners, shares, 1 - shares).prod(axis=1)
        terms = (w * means(np.where(faked, start, end)) for w, faked in zip(weights, corners) if w)
        return sum(terms, np.zeros(()))
