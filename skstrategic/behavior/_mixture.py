"""The likelihood of the latent-class logit, and a posterior over its parameters."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg
from sklearn.linear_model import Ridge
from sklearn.utils import gen_batches

from .. import autodiff as ad
from .._core.interfaces import LAPSE, ResponseDraw
from .._core.sample import Sample
from .._numerics.arrays import clip_features, one_hot
from .._numerics.embedding import Embedding
from .._numerics.gaussian import Group, Posterior, Prior
from .._numerics.laplace import Quadratic, laplace
from .._typing import Array, Traced
from ._best_response import BestResponse
from ._costs import Costs
from ._latent_class import LatentClassLogit
from ._parameters import (
    Inputs,
    Parameters,
    Stated,
    hearing,
    linear_start,
    record_likelihood,
    response_at,
    vague_prior,
)
from ._starts import Starts

_MOST_SLOPES = 600
_FEWEST_MOVERS = 20  # for a move to count as observed
_COUNTED_CELLS = 2_000_000  # rows times moves, on which movers are counted
_DEARER = 1.05  # than the dearest observed move, for another to count as a different one
_BATCH_CELLS, _SMALLEST_BATCH, _LARGEST_BATCH = 100_000, 128, 1536  # to fit the processor's cache
# Chance alone moves the log-likelihood by half for each parameter, so a search may end far sooner.
_TOLERANCE, _TOLERANCE_EACH = 0.1, 0.015
# When people change, a parameter moves by half its prior variance; those on features hardly do.
_JUMP, _CREEP, _PER_PERSON = 0.5, 0.02, {"start_slopes", "start_controls", "tilt"}
_BLURRED = 2.0  # a log sharpness low enough for every cost to have a gradient
_DENORMAL = 1e-15  # added to scores, it rounds away numbers too small to be fast
_ROUNDING = 2e-5  # on the information's diagonal, it outweighs the errors of float32
_RIDGE = 10.0  # for each feature, in finding the directions that tell levels apart


class _Batch(NamedTuple):
    """Logged rows, at these ``positions``, that all ``heard`` the same number of policies."""

    positions: Array
    people: Inputs
    heard: list[Array]  # the offers of this round, and perhaps of those before it
    level: Array
    recorded: Array | None  # one-hot, and all zero where no start is on record
    weight: Array


@dataclass(frozen=True)
class Mixture:
    """A posterior over the logit's parameters, by Laplace's approximation.

    Parameters that are slow to fit join the prior only once the data call for them.
    """

    stated: Stated
    costs: Costs
    directions: Array | None
    prior: Prior
    posterior: Posterior
    starts: Starts
    tried_on: int = 0  # rows, when flexible starts were last on trial
    unobserved_moves: Array | bool = False

    @classmethod
    def untrained(cls, sample: Sample, stated: Stated) -> "Mixture":
        """Start from vague beliefs, and from what is known."""
        costs, directions = Costs.of(sample.grid), _directions(sample)
        prior = vague_prior(
            costs, len(sample.features if directions is None else directions), stated
        )
        starts = Starts(sample.grid, Embedding.of(sample.features))
        return cls(stated, costs, directions, prior, prior.without_data(), starts)

    @property
    def lagged(self) -> bool:
        """Whether some people have been seen to act on earlier policies."""
        return "lag" in self.prior.groups

    @property
    def hearing(self) -> Array:
        """The shares of people who act on this round's policy, and on each earlier one."""
        return np.ravel(hearing(self._likeliest)) if self.lagged else np.ones(1)

    def predict(self, features: Array) -> LatentClassLogit | BestResponse:
        """Describe these people at the likeliest parameters."""
        return self._logit(self._people(features), self._likeliest)

    def typical(self) -> LatentClassLogit | BestResponse:
        """Describe one person with average features."""
        return self.predict(np.zeros((len(self.starts.embedding.quantiles), 1), np.float32))

    def draws(
        self, features: Array, logged: Sample, n_pairs: int, rng: np.random.Generator
    ) -> list[ResponseDraw]:
        """Describe some people, and some logged rows, at each of the posterior's draws."""
        people, batches = self._people(features), self._batches(logged)
        drawn = map(self._named, self.posterior.draws(n_pairs, rng))
        return [ResponseDraw(self._logit(people, p), self._joint(batches, p)) for p in drawn]

    def transitions(self, sample: Sample) -> Array:
        """Give the probability of each start together with the logged report; shape (K, n)."""
        return self._joint(self._batches(sample), self._likeliest)

    def record_likelihoods(self, sample: Sample) -> Array:
        """Give the probability of each row's recorded start, given each true one; (K, n)."""
        chances = record_likelihood(_recorded(sample), sample.grid, self._likeliest)
        return chances * np.ones(sample.offers.shape)

    def log_likelihoods(self, sample: Sample) -> Array:
        """Give the log-probability of each reported level."""
        return np.log(self.transitions(sample).sum(axis=0) + LAPSE)

    def log_likelihood(self, sample: Sample) -> float:
        """Sum the log-probabilities of the reported levels."""
        return float(self.log_likelihoods(sample) @ sample.weight)

    def quadratic(self, sample: Sample) -> Quadratic:
        """Expand the log-likelihood around the likeliest parameters."""
        return self._measure(self._batches(sample), self.posterior.mean)

    def extended(self, groups: dict[str, Group]) -> "Mixture":
        """Add parameters, at their prior."""
        new = Prior.of(groups)
        posterior = self.posterior.joined(new.without_data())
        return replace(self, prior=self.prior.joined(new), posterior=posterior)

    def with_starts(self, sample: Sample, rng: np.random.Generator) -> "Mixture":
        """Fit the flexible starts, with the parameters held."""
        linear, likelihood = np.empty((2, *sample.offers.shape))
        for batch in self._batches(sample):
            p, at = self._likeliest, batch.positions
            linear[:, at] = linear_start(batch.people, sample.grid, p)
            report = self._start_and_report(batch, p)[1]
            likelihood[:, at] = report * record_likelihood(batch.recorded, sample.grid, p)
        return replace(self, starts=self.starts.fit(sample, linear, likelihood, rng))

    def with_mode(self, sample: Sample, slack: float = 1.0) -> "Mixture":
        """Fit the parameters, with the flexible starts held."""
        tolerance = slack * (_TOLERANCE + _TOLERANCE_EACH * len(self.prior.mean))
        measure = partial(self._measure, self._batches(sample))
        prior, posterior = laplace(
            measure, self.prior, self.posterior.mean, self._spreads, tolerance
        )
        return replace(self, prior=prior, posterior=posterior)

    def with_observed_moves(self, sample: Sample) -> "Mixture":
        """Mark the moves dearer than any that enough people were seen to make.

        The log bounds their cost from below only, which a normal posterior cannot express.
        """
        if self.stated.cost is not None:
            return self
        cost, movers = self.typical().move_cost[..., None], np.zeros(len(sample.grid) ** 2)
        rows = np.flatnonzero(sample.incentivised)[: _COUNTED_CELLS // cost.size]
        for batch in self._batches(sample[rows]):
            logit = self._logit(batch.people, self._likeliest)
            movers += (logit.transitions(batch.heard[0]) @ batch.weight).ravel()
        dearest_first = np.argsort(-cost.ravel())
        enough = np.cumsum(movers[dearest_first]) >= min(_FEWEST_MOVERS, movers.sum() / 2)
        dearest = cost.ravel()[dearest_first[enough.argmax()]]
        return replace(self, unobserved_moves=cost > _DEARER * dearest)

    def unsettled(self) -> "Mixture":
        """Keep what is known of where people start, and doubt what is known of their costs."""
        jump, root = _JUMP * Prior.of(self.prior.groups).variance, self.posterior.root
        for name in _PER_PERSON & self.prior.slices.keys():
            jump[self.prior.slices[name]] = _CREEP**2
        precision = linalg.inv(root @ root.T + np.diag(jump))
        prior = replace(self.prior, mean=self.posterior.mean, joint_precision=precision)
        return replace(self, prior=prior).blurred()

    def blurred(self) -> "Mixture":
        """Restart from blurred choices; sharp ones trap a cost just past its last refusal."""
        mean = self.posterior.mean.copy()
        if at := self.prior.slices.get("sharpness"):
            mean[at] = np.minimum(mean[at], _BLURRED)
        return replace(self, posterior=replace(self.posterior, mean=mean))

    @property
    def _spreads(self) -> Array:
        """How far a step may take each parameter. Those of the start are well behaved."""
        spreads = [
            np.full(
                group.size,
                np.inf if name.startswith("start") else group.spread * (1 + 2 * group.adaptive),
            )
            for name, group in self.prior.groups.items()
        ]
        return np.concatenate(spreads)

    @property
    def _likeliest(self) -> Parameters:
        return self._named(self.posterior.mean)

    def _named(self, theta: Array) -> Parameters:
        return {name: theta[part, None] for name, part in self.prior.slices.items()}

    def _joint(self, batches: list[_Batch], p: Parameters) -> Array:
        joint = np.empty((len(self.costs.grid), sum(len(batch.weight) for batch in batches)))
        for batch in batches:
            joint[:, batch.positions] = np.multiply(*self._start_and_report(batch, p))
        return joint

    def _people(self, features: Array, fold: Array | None = None) -> Inputs:
        if self.directions is None:
            x = self.starts.embedding.normal_scores(features)
        else:
            x = self.directions @ clip_features(features)
        return Inputs(x, self.starts.controls(features), self.starts.offset(features, fold))

    def _batches(self, sample: Sample) -> list[_Batch]:
        """Cut the rows into batches that fit the cache, setting apart those that lag can touch."""
        size = int(np.clip(_BATCH_CELLS // len(sample.grid) ** 2, _SMALLEST_BATCH, _LARGEST_BATCH))
        batches = []
        changed = self.lagged & sample.offers_changed
        for lags in np.unique(changed):
            rows = np.flatnonzero(changed == lags)
            for at in (rows[some] for some in gen_batches(len(rows), size)):
                part = sample[at]
                heard = part.heard[: None if lags else 1]
                logged = heard, part.level, _recorded(part), part.weight
                batches.append(_Batch(at, self._people(part.features, part.fold), *logged))
        return batches

    def _logit(self, people: Inputs, p: Parameters) -> LatentClassLogit | BestResponse:
        response = response_at(people, self.costs, self.stated, p)
        if isinstance(response, BestResponse):
            return response
        return replace(response, unobserved_moves=self.unobserved_moves)

    def _start_and_report(self, batch: _Batch, p: Parameters) -> tuple[Traced, Traced]:
        """Give the probability of each start, and of the logged report from each; both (K, n)."""
        logit = self._logit(batch.people, p)
        reports = [logit.reporting(offers, batch.level) for offers in batch.heard]
        if len(reports) == 1:
            return logit.start, reports[0]
        return logit.start, sum(share * each for share, each in zip(hearing(p), reports))

    def _measure(self, batches: list[_Batch], theta: Array) -> Quadratic:
        """Sum the rows' scores; their outer products estimate the Fisher information."""
        value, gradient, information = 0.0, np.zeros(len(theta)), np.zeros((len(theta),) * 2)
        for part in batches:
            log_likelihoods = partial(self._traced, part)
            values, gradients = ad.value_and_row_grads(
                log_likelihoods, *self._named(theta).values()
            )
            gradients = [np.broadcast_to(g, (len(g), len(values))) for g in gradients]
            scores = np.concatenate(gradients, dtype=np.float32)
            scores += _DENORMAL
            root = np.sqrt(part.weight, dtype=np.float32)
            scores *= root
            value += values @ part.weight
            gradient += scores @ root
            information += scores @ scores.T
        information[np.diag_indices(len(theta))] *= 1 + _ROUNDING
        return Quadratic(theta, value, gradient, information)

    def _traced(self, batch: _Batch, *parts: Traced) -> Traced:
        p = dict(zip(self.prior.slices, parts))
        start, report = self._start_and_report(batch, p)
        if batch.recorded is not None:
            start = start * record_likelihood(batch.recorded, self.costs.grid, p)
        return ad.log(ad.inner(start, report + LAPSE))


def _recorded(sample: Sample) -> Array | None:
    known = (sample.start_level >= 0).any()
    return one_hot(sample.start_level, sample.n_levels) if known else None


def _directions(sample: Sample) -> Array | None:
    """With very many features, keep the combinations that best tell the levels apart."""
    if len(sample.features) * sample.n_levels <= _MOST_SLOPES:
        return None
    x, levels = clip_features(sample.features).astype(float), one_hot(sample.level, sample.n_levels)
    slopes = Ridge(alpha=_RIDGE * len(x)).fit(x.T, levels.T, sample.weight).coef_
    count = min(sample.n_levels, _MOST_SLOPES // sample.n_levels)
    return linalg.svd(slopes, full_matrices=False)[2][:count]
