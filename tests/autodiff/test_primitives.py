"""Every primitive against finite differences, and the fused ones against plain NumPy."""

import importlib
import pkgutil

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from skstrategic import autodiff as ad
from skstrategic.autodiff import _ops

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape)


def positive(*shape):
    return rng.uniform(0.5, 2, shape)


def mixture_arguments(n_share_columns=6):
    cost = positive(4, 4, 1) * (1 - np.eye(4)[..., None])
    return normal(4, 6), positive(3, n_share_columns), cost, positive(3, 1)


def case(*args, **constants):
    return args, constants


SHAPE_PAIRS = [((3, 4), (3, 4)), ((3, 1), (1, 4)), ((4,), (2, 3, 4)), ((3, 4), ()), ((), (2,))]
BINARY = [case(normal(*a), positive(*b)) for a, b in SHAPE_PAIRS]
UNARY = [case(normal(3, 4)), case(normal())]
ALONG_AXES = [case(normal(2, 3, 4), axis=axis) for axis in (0, 1, -1)]

CASES = {
    "add": BINARY,
    "subtract": BINARY,
    "multiply": BINARY,
    "divide": BINARY,
    "power": [case(normal(3, 4), exponent=3), case(positive(3, 4), exponent=-0.5)],
    "matmul": [case(normal(3, 4), normal(4, 2)), case(normal(3, 3), normal(3, 3))],
    "exp": UNARY,
    "log": [case(positive(3, 4))],
    "tanh": UNARY,
    "sigmoid": UNARY,
    "sin": UNARY,
    "erf": UNARY,
    "clip": [case(normal(5, 4), low=-0.5, high=high) for high in (0.5, None)],
    "softmax": ALONG_AXES,
    "log_softmax": ALONG_AXES,
    "total": [*UNARY, *ALONG_AXES, case(normal(2, 3, 4), axis=1, keepdims=True)],
    "index": [
        case(normal(3, 4), where=where)
        for where in (1, np.s_[:, 1:], np.s_[:, None], [0, 0, 2], normal(3, 4) > 0)
    ],
    "reshape": [case(normal(6, 4), leading=(2, 3)), case(normal(2, 3, 4), leading=(-1,))],
    "transpose": [case(normal(3, 3)), case(normal(2, 3, 4))],
    "concatenate": [
        case(normal(1, 4), normal(3, 4), normal(2, 4)),
        case(normal(3, 1), normal(3, 2), axis=1),
    ],
    "dense": [
        case(normal(3, 6), normal(4, 3), normal(4, n_biases), rectify=rectify)
        for rectify in (False, True)
        for n_biases in (1, 6)
    ],
    "project": [case(normal(4, 3, 1), x=normal(3, 6))],
    "logit_mixture": [case(*mixture_arguments()), case(*mixture_arguments(1))],
    "logit_likelihood": [case(*mixture_arguments(), level=np.array([0, 3, 1, 1, 2, 0]))],
    "inner": [
        case(normal(3, 6), normal(3, 6)),
        case(normal(3, 1), normal(3, 6)),
        case(normal(3, 2, 6), normal(3, 1, 6)),
    ],
    "distances": [
        case(normal(3, 6), points=normal(5, 3), metric=metric)
        for metric in ("euclidean", "sqeuclidean", "cityblock")
    ],
    "squared_norm": [case(normal(3, 6), matrix=normal(4, 3))],
    "bessel_decay": [case(positive(3, 4), order=order) for order in (0.3, 1, 3.3)],
}


def find_primitives():
    wrapper = ad.primitive(lambda: ()).__code__
    return {
        name: member
        for module in pkgutil.iter_modules(ad.__path__, f"{ad.__name__}.")
        for name, member in vars(importlib.import_module(module.name)).items()
        if getattr(member, "__code__", None) is wrapper and member.__name__ == name
    }


PRIMITIVES = find_primitives()


def test_every_primitive_has_a_case():
    assert set(PRIMITIVES) == {name for name, cases in CASES.items() if cases}


def test_a_new_primitive_is_noticed(monkeypatch):
    @ad.primitive
    def double(x):
        return 2 * x, lambda g: 2 * g

    monkeypatch.setattr(_ops, "double", double, raising=False)
    assert set(find_primitives()) - set(CASES) == {"double"}


@pytest.mark.parametrize(
    ("name", "args", "constants"), [(name, *one) for name in CASES for one in CASES[name]]
)
def test_rule_matches_finite_differences(name, args, constants):
    ad.check_gradient(lambda *inputs: PRIMITIVES[name](*inputs, **constants), *args)


def four_axis_mixture(appeal, shares, cost, rates):
    utility = appeal[None, None] - rates[None, :, :, None] * cost[:, None]  # (s, c, u, n)
    return (shares[None, :, None] * special.softmax(utility, axis=2)).sum(axis=1)


@pytest.mark.parametrize(("sharpness", "friction"), [(1, 1), (40, 1), (1, 1000), (40, 1000)])
def test_logit_mixture_matches_the_four_axis_formula(sharpness, friction):
    appeal, shares, cost, rates = mixture_arguments()
    args = sharpness * appeal.clip(-3, 3) + 1000, shares, friction * cost, rates
    assert_allclose(ad.logit_mixture(*args), four_axis_mixture(*args), atol=1e-12)


def test_fused_values_match_numpy():
    x, weights, bias = normal(3, 6), normal(4, 3), normal(4, 1)
    assert_allclose(ad.dense(x, weights, bias, rectify=True), np.maximum(weights @ x + bias, 0))
    assert_allclose(ad.project(weights[..., None], x), weights @ x)
    assert_allclose(ad.inner(x, x + 1), (x * (x + 1)).sum(axis=0))
    assert_allclose(ad.squared_norm(x, weights), ((weights @ x) ** 2).sum(axis=0))
    assert_allclose(ad.distances(x, weights), np.linalg.norm(weights[..., None] - x, axis=1))
    assert_allclose(ad.bessel_decay(x**2, 0.5), np.sqrt(np.pi / 2) * np.exp(-(x**2)))


def test_softmax_survives_extreme_scores():
    scores = np.array([1000.0, -1000.0])
    assert_allclose(ad.softmax(scores), [1, 0])
    assert_allclose(ad.log_softmax(scores), [0, -2000])


@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
@pytest.mark.parametrize("rounding", [0, 1e-15])
def test_distance_has_no_slope_at_its_kink(metric, rounding):
    point = np.array([[1.0, 2.0]])
    _, (slope,) = ad.value_and_grad(
        lambda x: ad.distances(x, point, metric).sum(), point.T + rounding
    )
    assert not slope.any()


def test_unknown_metric_is_refused():
    with pytest.raises(ValueError, match=r"metric='cosine' has no derivative.*cityblock"):
        ad.distances(normal(2, 3), normal(4, 2), "cosine")
