"""Keep the response model up to date as rounds arrive, and notice when people change."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from .._core.sample import Sample, chunks
from .._io.levels import at_level, one_hot
from .._typing import Array, Traced
from ._classifier import FittedClassifier, fit_classifier
from ._correction import Correction, fit_correction
from ._gradients import check_differentiable
from ._latent_class import LatentClassLogit
from ._mixture import LAPSE, Mixture

_USUAL_ROWS, _MOST_ROWS = 12_000, 40_000
_STAGES = 4
_SURELY = 0.92


class ChoiceMixture(BaseEstimator):
    """The default behaviour model: people weigh each offer against the cost of moving.

    Each person has an unseen starting level, which depends on their fixed features, and an
    unseen cost type; some never react. Pass it as ``behavior_model`` to state what you know.

    Parameters
    ----------
    cost : array-like of shape (n_levels, n_levels), default=None
        What it costs everyone to move from the row's level to the column's, in units of the
        probability of being treated. None learns the costs, and how they differ by person.
    sharpness : float, default=None
        How reliably people pick their best level: the factor on utilities in a softmax.
        ``np.inf`` is a best response. None learns it.

    Attributes
    ----------
    cost_ : ndarray of shape (n_levels, n_levels)
        The cost of each move for the middle type. Set on a learner's ``behavior_model_``.
    sharpness_ : float
        The fitted sharpness, at most 240.
    never_react_ : float
        The share of people with average features who never move.
    corrected_ : bool
        Whether held-out rows called for a neural network on top of the mixture.

    Examples
    --------
    >>> import numpy as np
    >>> from skstrategic import StrategicPolicyLearner
    >>> from skstrategic.behavior import ChoiceMixture
    >>> steps = np.abs(np.arange(5) - np.arange(5)[:, None])
    >>> learner = StrategicPolicyLearner(behavior_model=ChoiceMixture(0.1 * steps, np.inf))
    """

    def __init__(self, cost: Any = None, sharpness: float | None = None) -> None:
        self.cost = cost
        self.sharpness = sharpness


def check_behavior_model(model: Any) -> None:
    """Refuse a behaviour model without gradients, before any work starts."""
    if isinstance(model, ChoiceMixture):
        if model.sharpness is not None and not model.sharpness > 0:
            raise ValueError(
                f"sharpness={model.sharpness!r} must be positive, or None to learn it."
            )
    elif model is not None:
        check_differentiable(model)


@dataclass(frozen=True)
class Response:
    """Who moves where under any offers.

    The mixture always says where people started. ``override``, a correction or the user's
    classifier, has the last word on where they end up. Rounds before ``since`` came before
    a change in people's costs.
    """

    mixture: Mixture
    override: Correction | FittedClassifier | None = None
    since: int = 0
    unobserved_moves: Array | bool = False

    def transitions(self, logit: LatentClassLogit, offers: Traced, features: Array) -> Traced:
        """Give the probability of starting at ``s`` and reporting ``u``; shape (s, u, n)."""
        transitions = logit.transitions(offers)
        if self.override is None:
            return transitions
        # Where the mixture expects nobody, those who come are a cross-section of everyone.
        transitions = transitions + LAPSE * logit.start[:, None]
        reported = transitions.sum(axis=0)
        return transitions * (self.override(offers, features, reported) / reported)

    def predict(self, offers: Array, features: Array) -> Array:
        """Give the probability of reporting each level; shape (K, n)."""
        parts = []
        for run in chunks(offers.shape[1], max(256, 10_000 // len(offers))):
            x = features[:, run]
            parts.append(self.transitions(self.mixture.logit(x), offers[:, run], x).sum(axis=0))
        return np.concatenate(parts, axis=1)

    def log_loss(self, rows: Sample) -> float:
        """Average the surprise at the reported levels."""
        return float(
            -np.log(at_level(self.predict(rows.offers, rows.features), rows.level) + LAPSE).mean()
        )

    def is_surprised(self, rows: Sample) -> bool:
        """Tell whether the levels are clearly less likely, or better paid, than expected."""
        expected = self.predict(rows.offers, rows.features)
        for measure in (-np.log(expected + LAPSE), rows.offers):
            excess = at_level(measure, rows.level) - (expected * measure).sum(axis=0)
            if excess.mean() > 0.01 + 2.5 * excess.std() / np.sqrt(len(rows)):
                return True
        return False

    def with_origins(self, rows: Sample) -> Sample:
        """Infer where people started, leaving rows from before a change as they were."""
        current, origin = rows.round >= self.since, rows.origin.copy()
        level = rows.level[current]
        stayed = one_hot(level, rows.n_levels)
        chances = self.mixture.transitions(rows[current]) + 1e-9 * stayed
        chances /= chances.sum(axis=0)
        # A slight chance of having moved is mostly the model's blur, which outcomes would belie.
        origin[:, current] = np.where(at_level(chances, level) > _SURELY, stayed, chances)
        return replace(rows, origin=origin)

    def described(self, model: Any) -> Any:
        """Give what users see as ``behavior_model_``."""
        if isinstance(self.override, FittedClassifier):
            return self.override.classifier
        known = model.get_params() if isinstance(model, ChoiceMixture) else {}
        described, typical = ChoiceMixture(**known), self.mixture.typical()
        described.cost_ = typical.cost[..., 0]
        described.sharpness_ = typical.sharpness.item()
        described.never_react_ = typical.shares[-1].item()
        described.corrected_ = self.override is not None
        return described


def fit_response(
    rows: Sample, model: Any, rng: np.random.Generator, previous: Response | None = None
) -> Response:
    """Fit on rows that come most useful first, continuing from ``previous`` if there is one."""
    most = _most_rows(rows)
    rounds = np.unique(rows.round)
    # A pooled log is replayed in a few stages, since people may have changed within it.
    stages = [rounds[-1:]] if previous else np.array_split(rounds, min(len(rounds), _STAGES))
    response = previous or Response(Mixture.untrained(rows[:most], *_known(model, rows.n_levels)))
    for stage in stages:
        current = rows[(response.since <= rows.round) & (rows.round <= stage[-1])][:most]
        response = _updated(response, current, int(stage[0]))
    current = current[current.round >= response.since]
    response = replace(
        response, unobserved_moves=response.mixture.unobserved_moves(current[current.incentivised])
    )
    if model is not None and not isinstance(model, ChoiceMixture):
        return replace(response, override=fit_classifier(model, current, rng))
    if model is not None and model.cost is not None:
        return response
    return replace(response, override=fit_correction(response.mixture, current, rng))


def _most_rows(rows: Sample) -> int:
    """Take more rows where few slopes make them cheap, or where one round brings more."""
    usual = max(_USUAL_ROWS, _MOST_ROWS * 10 // max(10, len(rows.features) * rows.n_levels))
    most = np.clip(np.sum(rows.round == rows.round.max()), usual, _MOST_ROWS)
    return int(min(most, 15_000_000 // rows.n_levels**2))  # each row costs a table of K by K


def _updated(before: Response, rows: Sample, first_new: int) -> Response:
    """Refit; afresh on costs, if no one set of them explains both the old rounds and the new."""
    old = rows[rows.round < first_new]
    pooled = before.mixture.fit(rows, far=len(old) < 0.6 * len(rows))
    # Among several new rounds, a change may have come part of the way through.
    since = (first_new + int(rows.round.max()) + 1) // 2
    latest = rows[rows.round >= since]
    if len(latest) and old.incentivised.any() and before.is_surprised(latest):
        fresh = before.mixture.unsettled().fit(latest)
        apart = before.mixture.log_likelihood(old) + fresh.log_likelihood(latest)
        if apart - pooled.log_likelihood(old + latest) > 15 + 0.02 * len(latest):
            return Response(fresh, None, since)
    return Response(pooled, None, before.since)


def _known(model: Any, n_levels: int) -> tuple[Array | None, float | None]:
    if not isinstance(model, ChoiceMixture):
        return None, None
    if model.cost is None:
        return None, model.sharpness
    cost = np.asarray(model.cost, dtype=float)
    if cost.shape != (n_levels, n_levels) or not (cost >= 0).all() or np.diag(cost).any():
        raise ValueError(
            f"ChoiceMixture's cost must be a {n_levels} by {n_levels} matrix, zero on the "
            f"diagonal and nowhere negative; got {cost.tolist()}."
        )
    return np.minimum(cost, 1e3), model.sharpness
