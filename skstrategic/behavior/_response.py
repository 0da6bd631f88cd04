"""The default response model: keeps the mixture up to date, and notices when people change."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from .._core.goodness import reports_depart
from .._core.interfaces import Response, ResponseDraw, ResponseModel
from .._core.sample import Sample
from .._typing import Array
from ._choice_mixture import ChoiceMixture
from ._correction import fit_correction
from ._latent_class import LatentClassLogit
from ._mixture import Mixture
from ._parameters import Stated
from ._reweighted import ReportModel, Reweighted
from ._trials import refitted

_USUAL_ROWS, _MOST_ROWS = 12_000, 40_000
_FEW_SLOPES = 10  # with which the most rows cost as much as the usual ones do
_MOST_CELLS = 15_000_000  # each row costs a table of K by K, where costs are learned
_CHECKED_ROWS = 4096
_STAGES = 4  # in which a pooled log is replayed, since people may have changed within it
# A change of costs must raise the log-likelihood by this much, plus this much for each row.
_EVIDENCE, _EVIDENCE_PER_ROW = 15, 0.02


@dataclass(frozen=True)
class MixtureResponse(ResponseModel):
    """A mixture for each regime of costs, by its first round, and perhaps a correction."""

    stated: ChoiceMixture
    regimes: dict[int, Mixture]
    correction: ReportModel | None = None
    n_rounds: int = 0  # that it has learned from

    @classmethod
    def untrained(cls, sample: Sample, stated: ChoiceMixture) -> "MixtureResponse":
        """Start from vague beliefs, and from whatever the user has stated."""
        known = Stated(stated._known_cost(sample.grid), stated.sharpness)
        mixture = Mixture.untrained(sample[: _most_rows(sample, known)], known)
        return cls(clone(stated), {0: mixture})

    @property
    def since(self) -> int:
        """The first round of the last regime."""
        return max(self.regimes)

    @property
    def hearing(self) -> Array:
        """The shares of people who act on this round's policy, and on each earlier one."""
        return self.mixture.hearing

    @property
    def mixture(self) -> Mixture:
        """How people behave now."""
        return self.regimes[self.since]

    @property
    def estimator(self) -> ChoiceMixture:
        """The user's statement, with what was learned."""
        described = clone(self.stated)
        typical: Any = self.mixture.typical()
        described.cost_ = typical.move_cost
        lines = (line[:, 0] for line in self.mixture.costs.grid.lines)
        described.column_costs_ = [typical.move_cost[np.ix_(line, line)] for line in lines]
        described.sharpness_ = self.stated.sharpness or typical.sharpness.item()
        described.never_react_ = typical.shares[-1].item() if self.stated.cost is None else 0.0
        described.one_step_, described.step_failure_ = (
            0.0 if (share := getattr(typical, name, None)) is None else share.item()
            for name in ("myopic", "failure")
        )
        described.lag_ = float(1 - self.hearing[0])
        described.corrected_ = self.correction is not None
        return described

    def fit(self, sample: Sample, rng: np.random.Generator) -> "MixtureResponse":
        """Fit the mixture and, unless its costs were stated, try a correction."""
        model = self.fit_mixture(sample, rng)
        if self.stated.cost is not None:
            return model
        current = model.current(sample)
        reports = model.logged_reports(current)
        return replace(model, correction=fit_correction(reports, current, rng))

    def fit_mixture(self, sample: Sample, rng: np.random.Generator) -> "MixtureResponse":
        """Take in the rounds that are new, oldest first."""
        rounds, model = np.unique(sample.round), self
        new = rounds[rounds >= min(self.n_rounds, rounds[-1])]
        for stage in np.array_split(new, min(len(new), self._stages(sample, new))):
            model = model._updated(model.current(sample, stage[-1]), int(stage[0]), rng)
        current = model.current(sample)
        regimes = model.regimes | {model.since: model.mixture.with_observed_moves(current)}
        remembered = np.unique(model._regime_of(rounds)).tolist()
        return MixtureResponse(self.stated, {r: regimes[r] for r in remembered}, None, new[-1] + 1)

    def current(self, sample: Sample, last: float = np.inf) -> Sample:
        """Select the most useful rows of the last regime, up to the round ``last``."""
        rows = np.flatnonzero((self.since <= sample.round) & (sample.round <= last))
        return sample[rows[: _most_rows(sample, self.mixture.stated)]]

    def predict(self, features: Array) -> Response:
        """Describe how these people respond now."""
        return self.reweighted(features, self.correction)

    def reweighted(self, features: Array, reports: ReportModel | None) -> Response:
        """Take these people's starts from the mixture, and their reports from any other model."""
        logit = self.mixture.predict(features)
        if reports is None:
            return logit
        assert isinstance(logit, LatentClassLogit)
        return Reweighted(logit, reports, features)

    def draws(
        self, features: Array, logged: Sample, n_pairs: int, rng: np.random.Generator
    ) -> list[ResponseDraw]:
        """Draw the last regime's mixture, without the correction."""
        return self.mixture.draws(features, logged, n_pairs, rng)

    def logged_transitions(self, sample: Sample) -> Array:
        """Ask each row's own regime."""
        joint, regime = np.empty(sample.offers.shape), self._regime_of(sample.round)
        for since in np.unique(regime):
            joint[:, regime == since] = self.regimes[since].transitions(sample[regime == since])
        return joint

    def record_likelihoods(self, sample: Sample) -> Array:
        """Allow for records that are stale."""
        return self.mixture.record_likelihoods(sample)

    def _stages(self, sample: Sample, new: Array) -> int:
        """Take new rounds in one go if the last of them went as predicted."""
        latest = sample[np.flatnonzero(sample.round == new[-1])[:_CHECKED_ROWS]]
        steady = self.n_rounds and not reports_depart(self.logged_reports(latest), latest)
        return 1 if steady else _STAGES

    def _regime_of(self, rounds: Array) -> Array:
        firsts = np.array(sorted(self.regimes))
        return firsts[np.maximum(np.searchsorted(firsts, rounds, side="right") - 1, 0)]

    def _updated(
        self, sample: Sample, first_new: int, rng: np.random.Generator
    ) -> "MixtureResponse":
        """Refit; in a new regime, if no one set of costs explains both old rounds and new."""
        old, before = sample[sample.round < first_new], self.mixture
        pooled = refitted(before, sample, rng)
        # Among several new rounds, a change may have come part of the way through.
        since = (first_new + int(sample.round.max()) + 1) // 2
        latest = sample[sample.round >= since]
        comparable = len(latest) and old.incentivised.any()
        if comparable and reports_depart(self.logged_reports(latest), latest):
            fresh = refitted(before.unsettled(), latest, rng)
            apart = before.log_likelihood(old) + fresh.log_likelihood(latest)
            gain = apart - pooled.log_likelihood(old + latest)
            if gain > _EVIDENCE + _EVIDENCE_PER_ROW * latest.count():
                return MixtureResponse(self.stated, self.regimes | {since: fresh})
        return MixtureResponse(self.stated, self.regimes | {self.since: pooled})


def _most_rows(sample: Sample, stated: Stated) -> int:
    """Take more rows where few slopes make them cheap, or where one round brings more."""
    slopes = max(_FEW_SLOPES, len(sample.features) * sample.n_levels)
    usual = max(_USUAL_ROWS, _MOST_ROWS * _FEW_SLOPES // slopes)
    most = np.clip(np.sum(sample.round == sample.round.max()), usual, _MOST_ROWS)
    return int(min(most, _MOST_CELLS // sample.n_levels**2) if stated.cost is None else most)
