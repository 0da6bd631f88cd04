"""How much of the difference between levels people carry with them from where they started."""

import numpy as np
from scipy import linalg
from scipy.special import softmax

from .._numerics.gaussian import Posterior
from .._typing import Array

# That share is 0 under improving and 1 under faking, and each is as likely as any blend. It is
# probably the same for the baseline and for the effect.
_GRID = np.linspace(0, 1, 41)
_ONE = np.r_[1, np.full(39, 1 / 39), 1] / 3
_SHARES = np.reshape(np.meshgrid(_GRID, _GRID), (2, -1))
_LOG_PRIOR = np.log(0.8 * np.diag(_ONE) + 0.2 * np.outer(_ONE, _ONE)).ravel()
_BLUR = 0.02  # about a step of the grid, so that the prior is smooth between its points


def with_faking(posterior: Posterior, rises: Array, falls: Array) -> tuple[Posterior, Array]:
    """Condition on each coefficient in ``falls`` being a share of the one in ``rises``.

    ``posterior`` must have a vague prior on the falls. Also gives the two expected shares.
    """
    rise, root = posterior.mean[rises], posterior.root[falls]
    measured, slack = root @ root.T, np.diag(_BLUR**2 * (rise**2 + 1))
    precision = linalg.inv(measured + slack)
    misses = posterior.mean[falls, None] - rise[:, None] * _SHARES
    chances = softmax(_LOG_PRIOR - 0.5 * np.sum(misses * (precision @ misses), axis=0))
    shifts = -measured @ precision @ misses
    covariance = measured @ precision @ slack + np.cov(shifts, aweights=chances, ddof=0)
    # Every other coefficient follows the falls, by its regression on them.
    basis, triangle = linalg.qr(root.T, mode="economic")
    along = posterior.root @ basis
    follows = along @ np.linalg.inv(triangle.T)
    variances, axes = linalg.eigh(covariance)
    change = follows @ axes * np.sqrt(np.maximum(variances, 0)) - along
    mean = posterior.mean + follows @ shifts @ chances
    return Posterior(mean, posterior.root + change @ basis.T), _SHARES @ chances
