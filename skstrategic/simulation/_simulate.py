"""Run learners against a population, round by round."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from .._core.params import check_count, check_option
from .._estimation.monitoring import DriftWarning
from ._population import Population

_MEMORY = 12  # earlier policies on which people may act; the oldest stands for all before it


class _Trial(NamedTuple):
    """What all runs share."""

    populations: list[Population]
    n_samples: int
    objective: str
    incumbent: Any
    explore: float | str


def simulate(
    learners: Any,
    population: Population | Callable[[int], Population],
    n_rounds: int = 10,
    n_samples: int = 3000,
    seeds: int | Iterable[int] = 1,
    n_jobs: int | None = None,
    verbose: bool = False,
    *,
    objective: str = "effect",
    incumbent: Any = None,
    explore: float | str = "auto",
) -> pd.DataFrame:
    """Let learners publish policies to a population, and record their true values.

    Round 1 publishes the incumbent. After each round the learner gets that round's log through
    ``partial_fit``, and its new policy is published in the next. It sees nothing else. A
    :class:`~skstrategic.DriftWarning` is not shown, since the result holds the truth.

    Parameters
    ----------
    learners : estimator or dict of {str: estimator}
        Anything with ``partial_fit`` and ``predict_proba``. Each run uses a clone whose
        `random_state` is the seed, and whose `manipulable` and `cutpoints`, if None, are the
        population's.
    population : Population or callable
        The people, or a function from the round (1, 2, ...) to the people of that round.
    n_rounds : int, default=10
        The number of rounds.
    n_samples : int, default=3000
        The number of people in each round.
    seeds : int or iterable of int, default=1
        The seeds, or how many to take from 0 up. Under one seed all learners meet the same people.
    n_jobs : int, default=None
        The number of runs at a time, on the active joblib backend. Results do not depend on it.
    verbose : bool, default=False
        Whether to show a progress bar.
    objective : {"effect", "outcome"}, default="effect"
        The value to record, as in :meth:`Population.value`.
    incumbent : policy, default=None
        As in :meth:`Population.deploy`. None is a coin flip.
    explore : "auto" or float, default="auto"
        The lottery around each learner's policy. What it costs is counted in the result.

    Returns
    -------
    pandas.DataFrame
        A row for each "learner", "seed" and "round". "value", "share_treated" and "share_up" are
        the truth about the policy learned by the end of that round, in that round's population.
        "seconds" is the time that ``partial_fit`` took.

    Examples
    --------
    >>> from skstrategic.baselines import CutoffPolicy
    >>> from skstrategic.simulation import make_synthetic, simulate
    >>> cheap = make_synthetic(n_features=3)
    >>> dear = cheap.replace(cost=0.2)
    >>> history = simulate(CutoffPolicy(), lambda t: cheap if t <= 2 else dear, 4, 500)
    >>> history["round"].tolist()
    [1, 2, 3, 4]
    """
    check_count("n_rounds", n_rounds)
    check_count("n_samples", n_samples)
    check_option("objective", objective, ("effect", "outcome"))
    populations, seeds = _by_round(population, n_rounds), _list_seeds(seeds)
    runs = [
        (name, _prepare(learner, seed, populations[0]), seed)
        for name, learner in _name_learners(learners).items()
        for seed in seeds
    ]
    trial = _Trial(populations, n_samples, objective, incumbent, explore)
    serial = effective_n_jobs(n_jobs) == 1
    streams = getattr(get_active_backend()[0], "supports_return_generator", False)
    parallel = Parallel(n_jobs=n_jobs, return_as="generator" if streams else "list")
    rows = []
    bar = tqdm(total=len(runs) * n_rounds, unit="round", disable=not verbose)
    # The limit is also set here so that threads, which share it, cannot lift it for each other.
    with bar, threadpool_limits(1):
        tick = bar.update if serial else None
        jobs = (delayed(_run)(*run, trial, tick) for run in runs)
        for history in parallel(jobs):
            rows += history
            if not serial:
                bar.update(n_rounds)
    return pd.DataFrame(rows)


def _run(
    name: str,
    learner: Any,
    seed: int,
    trial: _Trial,
    tick: Callable[[], Any] | None,
) -> list[dict[str, Any]]:
    rows, published = [], [trial.incumbent]
    # The number of threads changes the order of sums, which would make results differ by backend.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=DriftWarning):
        for round_, population in enumerate(trial.populations, start=1):
            rng = np.random.default_rng([seed, round_])
            *earlier, policy = published
            explore = trial.explore if earlier else 0.0
            X, y = population.deploy(policy, trial.n_samples, rng, explore=explore, earlier=earlier)
            began = perf_counter()
            learner.partial_fit(X, y.assign(round=round_))
            seconds = perf_counter() - began
            lags = any(each.lag for each in trial.populations)
            published = [*published[-_MEMORY:], deepcopy(learner) if lags else learner]
            truth = population.summary(learner, trial.objective, explore=trial.explore)
            facts = {key: getattr(truth, key) for key in ("value", "share_treated", "share_up")}
            rows.append(
                {"learner": name, "seed": seed, "round": round_, **facts, "seconds": seconds}
            )
            if tick is not None:
                tick()
    return rows


def _prepare(learner: Any, seed: int, population: Population) -> Any:
    learner = clone(learner)
    params = learner.get_params(deep=False)
    public = {name: population._lattice.settings[name] for name in ("manipulable", "cutpoints")}
    settings = {key: value for key, value in public.items() if params.get(key, "") is None}
    if "random_state" in params:
        settings["random_state"] = seed
    return learner.set_params(**settings)


def _name_learners(learners: Any) -> Mapping[str, Any]:
    named = learners if isinstance(learners, Mapping) else {type(learners).__name__: learners}
    if not named or not all(hasattr(learner, "partial_fit") for learner in named.values()):
        raise ValueError(
            f"learners={learners!r} must be an estimator with partial_fit, or a dict of them. "
            "For a fixed policy, use population.value(policy)."
        )
    return named


def _by_round(population: Any, n_rounds: int) -> list[Population]:
    rounds = range(1, n_rounds + 1)
    populations = [population(t) if callable(population) else population for t in rounds]
    if not all(isinstance(each, Population) for each in populations):
        raise ValueError(
            f"population={population!r} must be a Population, or a function that returns one for "
            "each round."
        )
    return populations


def _list_seeds(seeds: Any) -> list[int]:
    if not isinstance(seeds, Iterable):
        check_count("seeds", seeds)
        return list(range(seeds))
    listed = list(seeds)
    for seed in listed:
        check_count("seed", seed, 0)
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(f"seeds={listed} must hold at least one seed, and none twice.")
    return [int(seed) for seed in listed]
