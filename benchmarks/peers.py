"""Time the policy objective against autograd and PyTorch, and fit against DRPolicyForest.

Needs the benchmark extra. The peers get the same factored formula as our fused primitive, and
their values and gradients are checked against ours.
"""

import autograd
import autograd.numpy as anp
import numpy as np
import torch
from econml.policy import DRPolicyForest
from sklearn.linear_model import LinearRegression, LogisticRegression
from threadpoolctl import threadpool_limits
from timing import seconds

from skstrategic import StrategicPolicyLearner
from skstrategic import autodiff as ad
from skstrategic._network import forward
from skstrategic._value import expected_value
from skstrategic.simulation import make_synthetic

N_LEVELS, N_TYPES, N_FEATURES, N_HIDDEN, SHARPNESS = 5, 14, 20, 64, 20.0


def problem(n_rows):
    """A network from features to offers, people who respond to them, and the gains."""
    rng = np.random.default_rng(0)
    shapes = [(N_HIDDEN, N_FEATURES), (N_HIDDEN, 1), (N_LEVELS, N_HIDDEN), (N_LEVELS, 1)]
    steps = np.abs(np.arange(N_LEVELS) - np.arange(N_LEVELS)[:, None])
    return [0.2 * rng.standard_normal(shape) for shape in shapes], [
        rng.standard_normal((N_FEATURES, n_rows)),
        rng.dirichlet(np.ones(N_LEVELS), n_rows).T.copy()[:, None],
        rng.dirichlet(np.ones(N_TYPES), n_rows).T.copy(),
        SHARPNESS * 0.1 * steps[..., None],
        np.geomspace(0.5, 2, N_TYPES)[:, None],
        rng.standard_normal((N_LEVELS, N_LEVELS, n_rows)),
    ]


def ours(layers, x, start, shares, cost, rates, gain):
    offers = ad.sigmoid(forward(layers, x))
    flows = start * ad.logit_mixture(SHARPNESS * offers, shares, cost, rates)
    return expected_value(flows, offers, gain, None).mean()


def theirs(xp, relu, layers, x, start, shares, cost, rates, gain):
    offers = 1 / (1 + xp.exp(-(layers[2] @ relu(layers[0] @ x + layers[1]) + layers[3])))
    pull, ease = xp.exp(SHARPNESS * offers), xp.exp(-rates * cost[:, None, :, 0])
    weight = shares / (ease.reshape(-1, N_LEVELS) @ pull).reshape(N_LEVELS, N_TYPES, -1)
    flows = start * (xp.swapaxes(ease, 1, 2) @ weight) * pull
    return ((flows * gain).sum(0) * offers).sum(0).mean()


def objective_timings(n_rows):
    layers, data = problem(n_rows)
    leaves = [torch.tensor(layer, requires_grad=True) for layer in layers]
    tensors = [torch.tensor(part) for part in data]
    by_autograd = autograd.value_and_grad(lambda w: theirs(anp, lambda h: h * (h > 0), w, *data))

    def by_torch():
        value = theirs(torch, torch.relu, leaves, *tensors)
        return value.item(), torch.autograd.grad(value, leaves)

    calls = [
        lambda: ad.value_and_grad(lambda *w: ours(w, *data), *layers),
        lambda: by_autograd(layers),
        by_torch,
    ]
    for call in calls[1:]:
        np.testing.assert_allclose(call()[0], calls[0]()[0])
        np.testing.assert_allclose(np.asarray(call()[1][0]), calls[0]()[1][0], atol=1e-10)
    return [seconds(call) for call in calls]


def fit_timings(n_rows):
    X, y = make_synthetic().deploy("pilot", n_rows, random_state=0)
    # Explicit linear nuisance models are the forest's fastest setting.
    forest = DRPolicyForest(
        model_regression=LinearRegression(), model_propensity=LogisticRegression()
    )
    calls = [
        lambda: StrategicPolicyLearner(random_state=0).fit(X, y),
        lambda: forest.fit(y.outcome.to_numpy(), y.treatment.to_numpy(), X=X.to_numpy(float)),
    ]
    return [seconds(call) for call in calls]


def main():
    torch.set_num_threads(1)
    print("Value and gradient of the policy objective, one thread, float64")
    for n_rows in (512, 20_000):
        with threadpool_limits(1):
            mine, hips, pytorch = objective_timings(n_rows)
        print(
            f"{n_rows:>7} rows: {1e3 * mine:.2f} ms; autograd {1e3 * hips:.2f} ms "
            f"({hips / mine:.1f}x); PyTorch {1e3 * pytorch:.2f} ms ({pytorch / mine:.1f}x)"
        )
    print("fit on a pilot of the paper's design; the forest uses every core")
    for n_rows in (3000, 20_000, 100_000):
        mine, forest = fit_timings(n_rows)
        print(
            f"{n_rows:>7} rows: {mine:.2f} s; DRPolicyForest {forest:.2f} s ({forest / mine:.1f}x)"
        )


if __name__ == "__main__":
    main()
