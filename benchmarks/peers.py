"""Time the policy objective against autograd and PyTorch, and fit against DRPolicyForest.

Needs the benchmark extra. Each peer is timed on the plain formula, and on the factored one of our
fused primitive. Their values and gradients are checked against ours.
"""

from functools import partial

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
from skstrategic._core.value import expected_value
from skstrategic._numerics.network import forward, mean_and_grad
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
    return expected_value(flows, offers, gain, None)


def theirs(xp, factored, layers, x, start, shares, cost, rates, gain):
    hidden = layers[0] @ x + layers[1]
    hidden = torch.relu(hidden) if xp is torch else hidden * (hidden > 0)
    offers = 1 / (1 + xp.exp(-(layers[2] @ hidden + layers[3])))
    pull, ease = xp.exp(SHARPNESS * offers), xp.exp(-rates * cost[:, None, :, 0])
    if factored:
        weight = shares / (ease.reshape(-1, N_LEVELS) @ pull).reshape(N_LEVELS, N_TYPES, -1)
        moves = (xp.swapaxes(ease, 1, 2) @ weight) * pull
    else:
        odds = ease[..., None] * pull
        moves = (odds * (shares / odds.sum(2))[:, :, None]).sum(1)
    return ((start * moves * gain).sum(0) * offers).sum(0).mean()


def objective_timings(n_rows):
    layers, data = problem(n_rows)
    leaves = [torch.tensor(layer, requires_grad=True) for layer in layers]
    tensors = [torch.tensor(part) for part in data]

    def values(rows, *w):
        return ours(w, *(part if part.shape[-1] == 1 else part[..., rows] for part in data))

    def by_torch(factored):
        value = theirs(torch, factored, leaves, *tensors)
        return value.item(), torch.autograd.grad(value, leaves)

    def by_autograd(factored):
        return autograd.value_and_grad(lambda w: theirs(anp, factored, w, *data))(layers)

    calls = {"ours": partial(mean_and_grad, values, n_rows, layers)}
    for name, peer in {"autograd": by_autograd, "PyTorch": by_torch}.items():
        calls |= {name: partial(peer, False), f"{name}, factored": partial(peer, True)}
    value, gradients = calls["ours"]()
    for call in calls.values():
        np.testing.assert_allclose(call()[0], value)
        np.testing.assert_allclose(np.asarray(call()[1][0]), gradients[0], atol=1e-10)
    return {name: seconds(call) for name, call in calls.items()}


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
            times = objective_timings(n_rows)
        for name, time in times.items():
            print(f"{n_rows:>7} rows, {name}: {1e3 * time:.2f} ms ({time / times['ours']:.1f}x)")
    print("fit on a pilot of the paper's design; the forest uses every core")
    for n_rows in (3000, 20_000):
        mine, forest = fit_timings(n_rows)
        print(
            f"{n_rows:>7} rows: {mine:.2f} s; DRPolicyForest {forest:.2f} s ({forest / mine:.1f}x)"
        )


if __name__ == "__main__":
    main()
