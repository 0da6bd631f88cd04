"""The user's scikit-learn classifier as the response model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Kernel
from sklearn.neural_network import MLPClassifier

from .. import autodiff as ad
from .._core.goodness import log_loss
from .._core.interfaces import Response, ResponseDraw, ResponseModel
from .._core.sample import Sample
from .._numerics.affine import flat_steps
from .._numerics.arrays import clip_features, distinct_menus, one_hot, repeated
from .._numerics.fitting import interruptible, seeded
from .._typing import Array, Traced
from ._gradients import check_forward, differentiable
from ._response import MixtureResponse

# A Gaussian process costs the cube of its rows; a network, its rows times its epochs.
_MOST_ROWS = {GaussianProcessClassifier: 400, MLPClassifier: 6000, object: 200_000}
_FEWEST_HELD_OUT, _MOST_HELD_OUT = 20, 2000  # rows on which to judge whether features help
# A Gaussian process's prior: log odds run to about ±20, and turn within the range of an offer.
_LOGIT_SPREAD, _OFFER_LENGTH, _FEATURE_LENGTH = 10.0, 1.0, 6.0


@dataclass(frozen=True)
class FittedClassifier:
    """A ``ReportModel``: a classifier of the level, from the offers and perhaps the features.

    ``levels`` numbers the level behind each of its classes.
    """

    estimator: Any
    sees_people: bool
    levels: Array
    n_levels: int

    def __call__(self, offers: Traced, features: Array, logit: Traced = None) -> Traced:
        """Give the probability of every level, reported so far or not; shape (K, n)."""
        spread = one_hot(self.levels, self.n_levels)
        if self.sees_people or not isinstance(offers, np.ndarray):
            return spread @ self._forward(inputs(offers, features, self.sees_people)).T
        menus, picks = distinct_menus(offers)
        return (spread @ self._forward(menus.T).T)[:, picks]

    @property
    def slow(self) -> bool:
        """A Gaussian process costs the square of its rows for each person and menu."""
        final = flat_steps(self.estimator)[-1]
        return self.sees_people and isinstance(final, GaussianProcessClassifier)

    @cached_property
    def _forward(self) -> Callable[[Traced], Traced]:
        return differentiable(self.estimator)

    def __reduce__(self) -> tuple[Any, ...]:
        return FittedClassifier, (self.estimator, self.sees_people, self.levels, self.n_levels)

    def log_loss(self, sample: Sample) -> float:
        """Average the surprise at the reported levels."""
        return log_loss(self(sample.offers, sample.features), sample)


@dataclass(frozen=True)
class ClassifierResponse(ResponseModel):
    """The ``classifier`` says what people report.

    It knows nothing of starts or of its own error, so ``starts`` supplies those, and stands in
    while everyone has reported the same level. A ``FittedClassifier`` is used as it is.
    """

    classifier: Any
    starts: MixtureResponse
    fitted: FittedClassifier | None = None

    @property
    def since(self) -> int:
        """The first round in which people behaved as they do now."""
        return self.starts.since

    @property
    def hearing(self) -> Array:
        """Everyone acts on this round's policy, since that is all that a classifier is told."""
        return np.ones(1)

    @property
    def estimator(self) -> Any:
        """The fitted classifier."""
        return (self.fitted or self.starts).estimator

    def fit(self, sample: Sample, rng: np.random.Generator) -> "ClassifierResponse":
        """Fit a clone on the rounds since people last changed."""
        starts = self.starts.fit_mixture(sample, rng)
        fitted = fit_classifier(self.classifier, starts.current(sample), rng)
        return replace(self, starts=starts, fitted=fitted)

    def predict(self, features: Array) -> Response:
        """Describe how these people respond now."""
        return self.starts.reweighted(features, self.fitted)

    def draws(
        self, features: Array, logged: Sample, n_pairs: int, rng: np.random.Generator
    ) -> list[ResponseDraw]:
        """Borrow the mixture's draws."""
        return self.starts.draws(features, logged, n_pairs, rng)

    def logged_transitions(self, sample: Sample) -> Array:
        """Ask the mixture, which alone remembers earlier regimes."""
        return self.starts.logged_transitions(sample)

    def record_likelihoods(self, sample: Sample) -> Array:
        """Ask the mixture."""
        return self.starts.record_likelihoods(sample)


def fit_classifier(
    classifier: Any, sample: Sample, rng: np.random.Generator, sees_people: bool | None = None
) -> FittedClassifier | None:
    """Fit a clone on the offers, and the features too; by default, if held-out rows prefer that.

    Gives None while everyone has reported the same level, which no classifier can fit.
    """
    if isinstance(classifier, FittedClassifier):
        return classifier
    final = flat_steps(classifier)[-1]
    most = next(n for kind, n in _MOST_ROWS.items() if isinstance(final, kind))
    compare = sees_people is None and len(sample.features)
    compare = compare and sample.held_out.sum() >= _FEWEST_HELD_OUT
    training = sample[~sample.held_out] if compare else sample
    weight = training.weight / min(training.weight.min(), 1)
    training = training[repeated(weight, max(most, len(training)), rng)]
    training = training[_spread_out(training.offers, most, rng)]
    if len(np.unique(training.level)) < 2:
        return None
    if not compare:
        return _fit(classifier, training, bool(sees_people), rng)
    validation = sample[sample.held_out][:_MOST_HELD_OUT]
    both = (_fit(classifier, training, sees, rng) for sees in (False, True))
    return min(both, key=lambda fitted: fitted.log_loss(validation))


def inputs(offers: Traced, features: Array, sees_people: bool) -> Traced:
    """Lay out a classifier's X."""
    return (ad.concatenate(offers, clip_features(features)) if sees_people else offers).T


def _fit(
    classifier: Any, sample: Sample, sees_people: bool, rng: np.random.Generator
) -> FittedClassifier:
    x = inputs(sample.offers, sample.features, sees_people).astype(float)
    fitted = seeded(classifier, rng)
    final = flat_steps(fitted)[-1]
    if fitted is final and isinstance(final, GaussianProcessClassifier) and final.kernel is None:
        final.kernel = _default_kernel(sample.n_levels, x.shape[1] - sample.n_levels)
    with interruptible():
        fitted.fit(x, sample.level)
    check_forward(fitted, x[:5])
    return FittedClassifier(fitted, sees_people, fitted.classes_, sample.n_levels)


def _default_kernel(n_offers: int, n_features: int) -> Kernel:
    """Suit a fixed kernel to choices, which are near certain and turn on the offers.

    scikit-learn's default has unit amplitude, and so keeps every probability far from 0 and 1.
    """
    lengths = np.repeat([_OFFER_LENGTH, _FEATURE_LENGTH * n_features**0.5], [n_offers, n_features])
    return ConstantKernel(_LOGIT_SPREAD**2, "fixed") * RBF(lengths, "fixed")


def _spread_out(offers: Array, most: int, rng: np.random.Generator) -> Array:
    """Sample rows so that much-repeated offers do not crowd out the rest."""
    cells = distinct_menus(np.round(2 * offers))[1]
    crowding = np.sqrt(np.bincount(cells)[cells])
    return np.argsort(rng.exponential(size=len(crowding)) * crowding)[:most]
