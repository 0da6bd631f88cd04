import numpy as np
import pytest

from skstrategic._numerics import network
from skstrategic._numerics.optimizers import Adagrad, Adam, linear_decay, norm


def test_the_forward_pass_rectifies_all_but_the_last_layer():
    layers = [np.array([[1.0], [-1.0]]), np.zeros((2, 1)), np.array([[1.0, 2.0]]), -np.ones((1, 1))]
    assert network.forward(layers, np.array([[-2.0, 0.5]])).tolist() == [[3, -0.5]]


@pytest.mark.parametrize(("optimizer", "second"), [(Adam, 0.19967), (Adagrad, 0.18)])
def test_two_steps_match_the_formulas(optimizer, second):
    optimizer, point = optimizer(), [np.zeros(1)]
    point = optimizer.step(point, [np.array([3.0])], 0.1)
    assert point[0].item() == pytest.approx(0.1)
    assert optimizer.step(point, [np.array([4.0])], 0.1)[0].item() == pytest.approx(second, 1e-3)


def test_the_penalty_spares_the_biases():
    ones = [np.ones(1), np.ones(1)]
    assert np.concatenate(network.penalised(ones, ones, 0.25)).tolist() == [0.75, 1]
    assert norm([np.array([3.0]), np.array([[4.0]])]) == 5


def squared_error(target):
    return lambda outputs, rows: -((outputs - target[rows]) ** 2).sum(axis=0)


def test_training_finds_the_weighted_mean():
    rng, x, score = np.random.default_rng(0), np.zeros((1, 2)), squared_error(np.array([0.0, 1.0]))
    layers = network.new_network([1, 1], rng)
    layers = network.train(layers, score, x, np.array([1.0, 3.0]), linear_decay(0.05, 200), rng)
    assert layers[1].item() == pytest.approx(0.75, abs=0.02)


@pytest.mark.parametrize("signal", [0, 1])
def test_early_stopping_keeps_a_network_only_if_there_is_something_to_learn(signal):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((1, 1200))
    score = squared_error(signal * np.abs(x[0]) + rng.standard_normal(1200))
    start, held_out = network.new_network([1, 16, 1], rng), np.arange(1200) < 300
    layers = network.train_with_early_stopping(
        start, score, x, np.ones(1200), held_out, 0.01, 0, rng
    )
    assert (layers is not None) == signal
    if signal:
        np.testing.assert_allclose(network.forward(layers, np.array([[-1.0, 1.0]])), 1, atol=0.25)
