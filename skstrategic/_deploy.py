"""Put a policy to work: show offers, draw decisions, and write the log."""

from typing import Any

import numpy as np
import pandas as pd

from ._core.params import check_params
from ._io.adapter import Answer, ask_policy, our_policy
from ._io.draws import draws, fixed_seed, row_names
from ._io.levels import key, look_up
from ._io.log import OFFER, read_log
from ._io.table import Table, is_missing, preview
from ._numerics.arrays import at_level
from ._numerics.fitting import as_generator
from ._policies.lottery import pilot
from ._typing import Array, Columns


def offers(
    policy: Any,
    X: Any,
    *,
    manipulable: Columns | None = None,
    levels: Any = None,
    cutpoints: Any = None,
    explore: float | str = 0.0,
    round: Any = None,
    id: Any = None,
    random_state: Any = None,
    return_changed: bool = False,
) -> Any:
    """Give the probability that a policy offers each person at every level.

    Parameters
    ----------
    policy : object
        A learner or loaded policy, bare or at the end of a pipeline or search. Or, with
        ``manipulable``, anything with ``predict_proba``, or a function from X to the
        probability of treating.
    X : array-like or dataframe of shape (n_samples, n_features)
        People.
    manipulable : str, int or list of them, default=None
        The movable column, for a policy that does not know it. With several, ``levels`` and
        ``cutpoints`` have a list or None for each.
    levels : list, default=None
        Its levels in order. None takes those in X, if their order is plain.
    cutpoints : list, default=None
        Its band edges, if it is a continuous score. The policy is asked about each person's
        nearest score in each band.
    explore : "auto" or float, default=0.0
        Hold a lottery, whose winners get other offers than the policy's. ``"auto"`` is the one that
        a learner or loaded policy asks for. A number is the share of people who get offers drawn
        at random, around any policy. A learner's rules hold either way.
    round : scalar or array-like of shape (n_samples,), default=None
        Which deployment this is. Under one seed, each round has its own draws.
    id : array-like of shape (n_samples,), default=None
        Names each person, so that their draw is the same whoever else is in X. None names them by
        their fixed features, and their rank among rows with the same.
    random_state : int, RandomState or Generator, default=None
        Seeds the lottery. Under an integer, a draw depends only on it, the round and the id.
    return_changed : bool, default=False
        Also say how many decisions the lottery changes.

    Returns
    -------
    offers : ndarray of shape (n_samples, n_levels)
        Show these, and pass them to :func:`decide`.
    changed : float
        The expected number of decisions that differ from the policy's, at the levels in X. Only
        with ``return_changed``.

    Examples
    --------
    >>> import pandas as pd
    >>> from skstrategic import offers
    >>> X = pd.DataFrame({"band": [0, 2], "income": [80, 30]})
    >>> offers(lambda X: X.band + X.income / 50 > 2, X, manipulable="band", levels=[0, 1, 2])
    array([[0., 1., 1.],
           [0., 0., 1.]])
    """
    check_params(explore=explore)
    answer = ask_policy(policy, X, manipulable, levels, cutpoints)
    shown = answer.offers
    if explore:
        seed = fixed_seed(random_state)
        lots = draws("offers", seed, _names(X, answer, round, id))
        shown = _drawn_offers(our_policy(policy), answer, explore, seed, lots)
    if return_changed:
        return shown.T, float(at_level(np.abs(shown - answer.offers), answer.level).sum())
    return shown.T


def decide(
    policy: Any,
    X: Any,
    *,
    offers: Any = None,
    manipulable: Columns | None = None,
    levels: Any = None,
    cutpoints: Any = None,
    round: Any = None,
    id: Any = None,
    random_state: Any = None,
) -> pd.DataFrame:
    """Draw each person's treatment, and log it with the outcome pending.

    Parameters
    ----------
    policy : object
        As in :func:`offers`.
    X : array-like or dataframe of shape (n_samples, n_features)
        People, with the level they report after seeing their offers.
    offers : array-like of shape (n_samples, n_levels), default=None
        What people were shown, if not the policy's own offers.
    manipulable : str, int or list of them, default=None
        As in :func:`offers`.
    levels : list, default=None
        As in :func:`offers`.
    cutpoints : list, default=None
        As in :func:`offers`.
    round : scalar or array-like of shape (n_samples,), default=None
        Which deployment this is; anything sortable.
    id : array-like of shape (n_samples,), default=None
        Names each decision, so that ``update_outcomes`` can find it.
    random_state : int, RandomState or Generator, default=None
        Seeds the draws. Under an integer, a draw depends only on it, the round and the id, or
        without an id on the row's fixed features and its rank among rows with the same.

    Returns
    -------
    DataFrame
        The log. Act on its ``treatment``, and fill in its ``outcome``.

    Examples
    --------
    >>> import pandas as pd
    >>> from skstrategic import decide
    >>> decide(lambda X: X.band > 0, pd.DataFrame({"band": [0, 1]}), manipulable="band")
       level  treatment  outcome  offer_0  offer_1
    0      0          0      NaN      0.0      1.0
    1      1          1      NaN      0.0      1.0
    """
    if (ours := our_policy(policy)) is not None:
        ours._check_current(rules_only=True)
    answer = ask_policy(policy, X, manipulable, levels, cutpoints, offers)
    if (barred := ~answer.eligible & answer.offers.any(axis=0)).any():
        raise ValueError(
            f"Row {barred.argmax()} is ineligible, but offers= gives it a chance. Build the offers "
            "with offers(policy, X, ...), which keeps the policy's rules."
        )
    lots = draws("decide", fixed_seed(random_state), _names(X, answer, round, id))
    treatment = lots < at_level(answer.offers, answer.level)
    return _log(Table(X), answer, treatment, np.nan, round, id)


def make_log(
    X: Any,
    *,
    outcome: Any,
    treatment: Any,
    policy: Any = None,
    offers: Any = None,
    manipulable: Columns | None = None,
    levels: Any = None,
    cutpoints: Any = None,
    treated: Any = None,
    threshold: float | None = None,
    round: Any = None,
    id: Any = None,
) -> pd.DataFrame:
    """Build the log of past decisions, which is the ``y`` of fit and score.

    Parameters
    ----------
    X : array-like or dataframe of shape (n_samples, n_features)
        People, with the level they reported.
    outcome : array-like of shape (n_samples,)
        Higher is better. Missing means not known yet, never zero.
    treatment : array-like of shape (n_samples,)
        0 or 1, booleans, or labels of which one is ``treated``.
    policy : object, default=None
        The model or rule then in force, from which the offers are rebuilt; see :func:`offers`.
    offers : array-like of shape (n_samples, n_levels), default=None
        The offers themselves, if they were recorded.
    manipulable : str, int or list of them, default=None
        As in :func:`offers`.
    levels : list, default=None
        As in :func:`offers`.
    cutpoints : list, default=None
        As in :func:`offers`.
    treated : object, default=None
        The label in ``treatment`` that means treated.
    threshold : float, default=None
        State that people were treated exactly when the policy's probability was at least this.
    round : scalar or array-like of shape (n_samples,), default=None
        Which deployment each row is from; anything sortable.
    id : array-like of shape (n_samples,), default=None
        Names each decision, so that ``update_outcomes`` can find it.

    Returns
    -------
    DataFrame
        The checked log.

    Examples
    --------
    >>> import pandas as pd
    >>> from skstrategic import make_log
    >>> X = pd.DataFrame({"band": ["A", "B"]})
    >>> make_log(X, outcome=[0, 120], treatment=["decline", "approve"], treated="approve",
    ...          policy=lambda X: X.band == "B", manipulable="band")
      level  treatment  outcome  offer_A  offer_B
    0     A          0      0.0      0.0      1.0
    1     B          1    120.0      0.0      1.0
    """
    if policy is None and offers is None:
        raise ValueError("make_log needs the offers=, or the policy= from which to rebuild them.")
    table, answer = Table(X), ask_policy(policy, X, manipulable, levels, cutpoints, offers)
    if threshold is not None:
        answer = answer._replace(offers=(answer.offers >= threshold).astype(float))
    treatment = table.per_row(treatment, "treatment")
    y = _log(
        table, answer, treatment if treated is None else _is(treatment, treated), outcome, round, id
    )
    log = read_log(y, answer.movable.levels.labels)
    return y.assign(treatment=log.treatment.astype(int), outcome=log.outcome)


def _names(X: Any, answer: Answer, round: Any, id: Any) -> list[str]:
    table = Table(X)
    round, id = (v if v is None else table.per_row(v, n) for n, v in (("round", round), ("id", id)))
    return row_names(answer.table, answer.movable.positions, round, id)


def _drawn_offers(ours: Any, answer: Answer, explore: float | str, seed: int, lots: Array) -> Array:
    """Hold a policy's own lottery, or that of a pilot."""
    if isinstance(explore, str):
        if ours is None:
            raise ValueError(
                "explore='auto' needs a learner or a loaded policy, which know what to explore. "
                "For another policy, give the share of people, such as explore=0.2."
            )
        return ours._drawn_offers(answer.table, lots)[ours._schema.firsts]
    rules = ours._policy.constraints if ours else answer.movable.free
    room = getattr(ours._policy, "pilot_share", 1) if ours else 1
    lottery = pilot(rules, explore, room, as_generator(seed, "pilot"))
    return answer.eligible * lottery.applied(answer.offers, np.zeros(len(lots), int), lots)


def _log(
    table: Table, answer: Answer, treatment: Array, outcome: Any, round: Any, id: Any
) -> pd.DataFrame:
    columns = {
        "level": pd.api.extensions.take(
            answer.movable.levels.labels, answer.level, allow_fill=True
        ),
        "treatment": treatment.astype(int) if treatment.dtype == bool else treatment,
        "outcome": table.per_row(outcome, "outcome"),
    }
    columns |= {
        f"{OFFER}{label}": offer
        for label, offer in zip(answer.movable.levels.labels, answer.offers)
    }
    for name, values in (("round", round), ("id", id)):
        if values is not None:
            ordered = isinstance(getattr(values, "dtype", None), pd.CategoricalDtype)
            values = (
                pd.Categorical(table.per_row(values, name), dtype=values.dtype)
                if ordered
                else table.per_row(values, name)
            )
            columns[name] = values
    return pd.DataFrame(columns, index=table.index)


def _is(treatment: Array, treated: Any) -> Array:
    labels = {key(label): label for label in pd.unique(treatment)}
    if is_missing(treatment).any() or len(labels.keys() - {key(treated)}) > 1:
        raise ValueError(
            f"treatment holds {preview(labels.values())}, but must be treated={treated!r} or one "
            "other label in every row. Recode it."
        )
    return look_up(treatment, [treated]) == 0
