"""Input gradients of real fitted classifiers, against their own predict_proba."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import (
    RBF,
    ConstantKernel,
    DotProduct,
    ExpSineSquared,
    Matern,
    PairwiseKernel,
    RationalQuadratic,
    WhiteKernel,
)
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from skstrategic import autodiff as ad
from skstrategic._numerics.affine import check_scalers, scale_and_shift
from skstrategic.behavior import _gradients
from skstrategic.behavior._gradients import (
    check_differentiable,
    check_forward,
    differentiable,
    input_gradient,
    register_classifier,
)

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning",
    "ignore:.*L-BFGS-B solver:DeprecationWarning",  # scikit-learn 1.6 with a newer SciPy
)

rng = np.random.default_rng(0)
X, NEW = rng.standard_normal((40, 3)), rng.standard_normal((6, 3))
SCORES = 2 * X + rng.gumbel(size=X.shape)
LABELS = {2: SCORES[:, :2].argmax(axis=1), 3: np.array(["b", "c", "a"])[SCORES.argmax(axis=1)]}
NAMES = ["age", "debt", "income"]

binary_and_multiclass = pytest.mark.parametrize("y", LABELS.values(), ids=["binary", "multiclass"])


def mlp(hidden=(6, 5), activation="tanh"):
    return MLPClassifier(hidden, activation, max_iter=15, learning_rate_init=0.05, random_state=0)


def gp(kernel=None, **options):
    return GaussianProcessClassifier(kernel, optimizer=None, **options)


each_model = pytest.mark.parametrize(
    "model", [mlp(), LogisticRegression(), gp()], ids=["mlp", "logistic", "gp"]
)


def assert_matches_predict_proba(model, rows=NEW, step=1e-5):
    assert_allclose(differentiable(model)(rows), model.predict_proba(rows), rtol=0, atol=1e-9)
    slopes = [
        (model.predict_proba(rows + move) - model.predict_proba(rows - move)) / (2 * step)
        for move in step * np.eye(rows.shape[1])
    ]
    expected = np.stack(slopes, axis=-1)
    assert_allclose(input_gradient(model, rows), expected, rtol=0, atol=1e-6, strict=True)


@binary_and_multiclass
@pytest.mark.parametrize("hidden", [(), (6, 5)])
@pytest.mark.parametrize("activation", ["identity", "logistic", "tanh", "relu"])
def test_mlp(activation, hidden, y):
    assert_matches_predict_proba(mlp(hidden, activation).fit(X, y))


@pytest.mark.parametrize("n_labels", [2, 3])
def test_multilabel_mlp(n_labels):
    assert_matches_predict_proba(mlp().fit(X, SCORES[:, :n_labels] > 0))


def test_mlp_keeps_declared_classes_that_it_never_saw():
    model = mlp().partial_fit(X, LABELS[2], classes=[0, 1, 2, 3])
    assert input_gradient(model, NEW).shape == (6, 4, 3)
    assert_matches_predict_proba(model)


def test_one_class_mlp_is_refused():
    with pytest.raises(ValueError, match=r"only the class \[7\].*at least two"):
        input_gradient(mlp().fit(X, np.full(len(X), 7)), NEW)


@binary_and_multiclass
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_logistic_regression(fit_intercept, y):
    model = LogisticRegression(fit_intercept=fit_intercept).fit(X, y)
    assert_matches_predict_proba(model)
    assert_matches_predict_proba(model.sparsify())


def test_binary_liblinear_without_intercept():
    model = LogisticRegression(solver="liblinear", fit_intercept=False)
    assert_matches_predict_proba(model.fit(X, LABELS[2]))


@pytest.mark.skipif(
    "multi_class" not in LogisticRegression().get_params(), reason="removed in scikit-learn 1.8"
)
@pytest.mark.filterwarnings("ignore::FutureWarning")
@binary_and_multiclass
@pytest.mark.parametrize(
    "options", [{"solver": "liblinear"}, {"multi_class": "ovr"}, {"multi_class": "multinomial"}]
)
def test_older_logistic_links(options, y):
    assert_matches_predict_proba(LogisticRegression(**options).fit(X, y))


KERNELS = [
    None,
    100 * RBF(0.7),  # the variance term is large here
    RBF([0.5, 1, 2]),
    *(Matern([1, 2, 3], nu=nu) for nu in (0.5, 0.8, 1.5, 2.5, 3.3, np.inf)),
    RationalQuadratic(1.5, alpha=0.7),
    ExpSineSquared(0.4, periodicity=40),
    DotProduct(0.5),
    DotProduct(0.5) ** 2,
    RBF() ** 0.5,
    ConstantKernel(2),
    WhiteKernel(),
    (2 * RBF() + WhiteKernel(0.5)) ** 2 * DotProduct() + Matern(),
    *(
        PairwiseKernel(0.3, metric=metric)
        for metric in ("linear", "poly", "rbf", "laplacian", "cosine")
    ),
    PairwiseKernel(0.3, metric="polynomial", pairwise_kernels_kwargs={"degree": 2, "coef0": 2}),
    PairwiseKernel(0.1, metric="sigmoid", pairwise_kernels_kwargs={"coef0": 0.2}) + WhiteKernel(),
]


@binary_and_multiclass
@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_gaussian_process(kernel, y):
    assert_matches_predict_proba(gp(kernel).fit(X, y))


def test_tuned_gaussian_process_has_a_kernel_per_class():
    model = GaussianProcessClassifier(1.0 * RBF()).fit(X, LABELS[3])
    assert model.kernel_.kernels[0] != model.kernel_.kernels[1]
    assert_matches_predict_proba(model)


@pytest.mark.parametrize(
    "kernel",
    [
        *(Matern(nu=nu) for nu in (0.5, 0.8, 1.5, 3.3)),
        ExpSineSquared(0.4, periodicity=40),
        PairwiseKernel(0.3, metric="laplacian"),
    ],
    ids=str,
)
def test_gaussian_process_at_its_training_rows(kernel):
    # Behind a scaler, a training row meets itself only to within rounding.
    model = make_pipeline(StandardScaler(), gp(kernel)).fit(X + 5, LABELS[2])
    assert_matches_predict_proba(model, X + 5, step=2e-6)


def test_root_of_a_kernel_far_from_the_data():
    assert_matches_predict_proba(gp(RBF() ** 0.5).fit(X, LABELS[3]), NEW + 100)


def test_zero_latent_variance():
    model = gp(DotProduct(0, "fixed")).fit(X, LABELS[2])
    origin = np.zeros((1, 3))
    assert_allclose(input_gradient(model, origin), input_gradient(model, origin + 1e-5), atol=1e-6)


def test_one_vs_one_works_for_two_classes_only():
    model = gp(multi_class="one_vs_one")
    assert_matches_predict_proba(model.fit(X, LABELS[2]))
    with pytest.raises(ValueError, match=r"no probabilities for 3 classes.*one_vs_rest"):
        input_gradient(model.fit(X, LABELS[3]), NEW)


@each_model
@binary_and_multiclass
def test_adapter_passes_the_gradient_checker(model, y):
    fitted = make_pipeline(StandardScaler(), clone(model)).fit(X, y)
    ad.check_gradient(differentiable(fitted), NEW, step=1e-4)


@each_model
def test_single_precision_training_data(model):
    fitted = make_pipeline(MinMaxScaler(), RobustScaler(), clone(model))
    fitted.fit(X.astype(np.float32), LABELS[3])
    assert_matches_predict_proba(fitted)
    rows = NEW.astype(np.float32)
    expected = input_gradient(fitted, rows.astype(np.float64))
    assert_array_equal(input_gradient(fitted, rows), expected, strict=True)


SCALERS = [
    "passthrough",
    StandardScaler(),
    StandardScaler(with_mean=False),
    StandardScaler(with_std=False),
    StandardScaler(with_mean=False, with_std=False),
    MinMaxScaler((-2, 3)),
    MaxAbsScaler(),
    RobustScaler(unit_variance=True),
    RobustScaler(with_centering=False),
    RobustScaler(with_scaling=False),
    make_pipeline(MinMaxScaler(), None, make_pipeline("passthrough", StandardScaler())),
    FrozenEstimator(StandardScaler().fit(NEW)),
]


@pytest.mark.parametrize("scaler", SCALERS, ids=str)
def test_behind_scalers(scaler):
    model = clone(make_pipeline(scaler, make_pipeline("passthrough", mlp())))
    assert_matches_predict_proba(model.fit(X * [1, 5, 0.5] + 2, LABELS[3]), NEW + 2)


@pytest.mark.parametrize("scaler", SCALERS[1:-1], ids=str)
def test_scale_and_shift_of_a_scaler_fitted_on_a_frame(scaler):
    frame = pd.DataFrame(X * [1, 5, 0] + 2, columns=NAMES)
    fitted = clone(scaler).fit(frame)
    scale, shift = scale_and_shift(fitted)
    assert scale.shape == shift.shape == (3,)
    assert_allclose(frame * scale + shift, fitted.transform(frame), atol=1e-12)


@pytest.mark.parametrize("nothing", [None, "passthrough", make_pipeline("passthrough")])
def test_scale_and_shift_without_scalers(nothing):
    scale, shift = scale_and_shift(nothing)
    assert_array_equal(X * scale + shift, X)


def test_scaler_that_works_in_place_leaves_the_input_alone():
    model = make_pipeline(StandardScaler(copy=False), mlp()).fit(X + 1, LABELS[2])
    rows = NEW.copy()
    input_gradient(model, rows)
    assert_array_equal(rows, NEW)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("steps", [(), ("passthrough",), ("passthrough", StandardScaler())])
def test_frames(frame, steps):
    model = make_pipeline(*steps, LogisticRegression())
    expected = input_gradient(clone(model).fit(X, LABELS[3]), NEW)
    model = clone(model).fit(frame(dict(zip(NAMES, X.T))), LABELS[3])
    rows = frame(dict(zip(NAMES, NEW.T)))
    assert_allclose(input_gradient(model, rows), expected)
    if not hasattr(StandardScaler().fit(rows), "feature_names_in_"):
        pytest.skip("this scikit-learn does not read the names of this kind of frame")
    with pytest.raises(ValueError, match="must be in the same order"):
        input_gradient(model, rows[NAMES[::-1]])


@pytest.mark.parametrize(
    ("rows", "message"),
    [(NEW[:, :2], "has 2 features"), (NEW * np.nan, "NaN"), (NEW[0], "2D"), (NEW[:0], "0 sample")],
)
def test_bad_rows_are_refused(rows, message):
    with pytest.raises(ValueError, match=message):
        input_gradient(LogisticRegression().fit(X, LABELS[2]), rows)


def test_many_rows_need_little_memory():
    model, rows = gp().fit(X, LABELS[2]), np.tile(NEW, (4000, 1))
    tracemalloc.start()
    try:
        jacobian = input_gradient(model, rows)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * len(rows) * len(X) / 2  # half of one kernel matrix
    assert_allclose(jacobian, np.tile(input_gradient(model, NEW), (4000, 1, 1)), atol=1e-9)


class OwnKernel(RBF):
    pass


class OwnScaler(StandardScaler):
    pass


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (RandomForestClassifier(), "RandomForestClassifier.* no input gradient.*MLPClassifier"),
        (make_pipeline(StandardScaler(), RandomForestClassifier()), "RandomForestClassifier"),
        (None, "None has no input gradient"),
        (make_pipeline(make_pipeline(PCA()), mlp()), "PCA is not a known affine.*RobustScaler"),
        (make_pipeline(MinMaxScaler(clip=True), mlp()), r"MinMaxScaler\(clip=True\)"),
        (gp(RBF() + 2 * OwnKernel() ** 2), "kernel OwnKernel has no input gradient.*Matern"),
        (gp(PairwiseKernel(metric="chi2")), "metric='chi2'.*laplacian"),
        (gp(PairwiseKernel(metric=np.dot)), "metric=.*dot.*no input gradient"),
    ],
)
def test_unsupported_parts_are_named_before_fitting(estimator, message):
    with pytest.raises(ValueError, match=message):
        check_differentiable(estimator)


@pytest.mark.parametrize("function", [check_scalers, scale_and_shift])
def test_first_unknown_scaler_is_named(function):
    with pytest.raises(ValueError, match="step OwnScaler is not"):
        function(make_pipeline(StandardScaler(), OwnScaler(), PCA()))


@each_model
def test_unfitted_model_is_supported_but_has_no_gradient_yet(model):
    check_differentiable(make_pipeline(StandardScaler(), model))
    with pytest.raises(NotFittedError, match="not fitted"):
        input_gradient(model, NEW)


def test_unfitted_scaler_has_no_coefficients():
    with pytest.raises(NotFittedError, match="MaxAbsScaler instance is not fitted"):
        scale_and_shift(MaxAbsScaler())


class Tempered(LogisticRegression):
    def predict_proba(self, X):
        return softmax(self.decision_function(X) / 1.001, axis=1)


class NearestCentre:
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        self.centres_ = np.array([X[y == label].mean(axis=0) for label in self.classes_])
        return self

    def predict_proba(self, X):
        return softmax(-((X[:, None] - self.centres_) ** 2).sum(axis=2), axis=1)


@pytest.fixture
def registry(monkeypatch):
    monkeypatch.setattr(_gradients, "_BUILDERS", dict(_gradients._BUILDERS))


@pytest.mark.parametrize("function", [check_forward, input_gradient])
def test_disagreement_with_predict_proba_raises(function):
    with pytest.raises(RuntimeError, match="Tempered differs from predict_proba by"):
        function(Tempered().fit(X, LABELS[3]), NEW)


@pytest.mark.usefixtures("registry")
def test_registered_subclass_overrides_its_parent():
    register_classifier(
        Tempered, lambda model, X: ad.softmax((X @ model.coef_.T + model.intercept_) / 1.001, 1)
    )
    assert_matches_predict_proba(make_pipeline(MinMaxScaler(), Tempered()).fit(X, LABELS[3]))


@pytest.mark.usefixtures("registry")
def test_registering_with_a_decorator():
    @register_classifier(NearestCentre)
    def forward(model, X):
        return ad.softmax(-ad.distances(X.T, model.centres_, "sqeuclidean")).T

    model = NearestCentre().fit(X, LABELS[3])
    assert_matches_predict_proba(model)
    assert_allclose(forward(model, NEW), model.predict_proba(NEW))


@pytest.mark.usefixtures("registry")
@pytest.mark.parametrize(
    ("forward", "error", "message"),
    [
        (lambda model, X: X[:, :1], RuntimeError, r"shape \(6, 1\), where predict_proba has"),
        (lambda model, X: X * np.nan, RuntimeError, "differs from predict_proba by nan"),
        (NearestCentre.predict_proba, TypeError, "NumPy cannot differentiate"),
    ],
)
def test_faulty_registered_function(forward, error, message):
    register_classifier(NearestCentre, forward)
    with pytest.raises(error, match=message):
        input_gradient(NearestCentre().fit(X, LABELS[3]), NEW)


@pytest.mark.parametrize(
    ("args", "message"),
    [((Tempered(),), r"Tempered\(\) is not a class"), ((Tempered, 3), "forward=3 is not call")],
)
def test_bad_registration(args, message):
    with pytest.raises(TypeError, match=message):
        register_classifier(*args)
