"""The checker itself must be able to fail."""

import numpy as np
import pytest

from skstrategic import autodiff as ad

X = np.linspace(0.5, 2, 6).reshape(2, 3)


def product_with_error(error):
    return ad.primitive(lambda a, b: (a * b, lambda g: g * b, lambda g: g * a * (1 + error)))


def test_accepts_a_right_rule():
    ad.check_gradient(product_with_error(0), X, X)


@pytest.mark.parametrize("error", [1e-4, np.nan])
def test_rejects_a_slightly_wrong_rule(error):
    with pytest.raises(AssertionError, match="Argument 1: the rule gives"):
        ad.check_gradient(product_with_error(error), X, X)


def test_rejects_a_rule_that_is_right_only_in_total():
    reverse = ad.primitive(lambda x: (x[::-1], lambda g: g))
    with pytest.raises(AssertionError, match="Argument 0: the rule gives"):
        ad.check_gradient(reverse, X)


def test_rejects_a_gradient_of_the_wrong_shape(monkeypatch):
    monkeypatch.setattr("skstrategic.autodiff._check.vjp", lambda f, x: (x, lambda g: [g.T]))
    with pytest.raises(AssertionError, match=r"Gradient 0 is \(3, 2\), not \(2, 3\)"):
        ad.check_gradient(ad.exp, X)
