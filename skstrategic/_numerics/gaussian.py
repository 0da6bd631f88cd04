"""Gaussian priors and posteriors over coefficients, with prior variances learned by group."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg

from .._typing import Array

# Draws go only this share of the way, as whole ones leave the curved ridge on which data fit.
_DRAW_SCALE = 0.3


class Group(NamedTuple):
    """Coefficients that share a prior; with ``adaptive``, the data revise its spread."""

    size: int
    spread: float
    mean: float = 0.0
    adaptive: bool = False


@dataclass(frozen=True)
class Posterior:
    """A normal distribution: ``mean + root @ standard_normal``."""

    mean: Array
    root: Array

    @classmethod
    def from_precision(cls, precision: Array, pull: Array) -> "Posterior":
        """Solve ``precision @ mean = pull``."""
        factor = linalg.cholesky(precision.T, lower=True, check_finite=False)  # in LAPACK's order
        root = linalg.lapack.dtrtri(factor, lower=True, overwrite_c=True)[0].T
        return cls(root @ (pull @ root), root)

    @property
    def variances(self) -> Array:
        """The variance of each coefficient."""
        return np.einsum("ij,ij->i", self.root, self.root)

    def joined(self, other: "Posterior") -> "Posterior":
        """Append coefficients that are independent of these."""
        return Posterior(np.r_[self.mean, other.mean], linalg.block_diag(self.root, other.root))

    def draws(self, n_pairs: int, rng: np.random.Generator) -> Array:
        """Give the mean, then ``n_pairs`` shortened draws, then their mirror images."""
        steps = _DRAW_SCALE * rng.standard_normal((n_pairs, self.root.shape[1])) @ self.root.T
        return self.mean + np.concatenate([0 * self.mean[None], steps, -steps])


def errors(at_draws: Array) -> Array:
    """Turn a quantity measured at ``Posterior.draws`` into draws of its error (delta method)."""
    forwards, backwards = np.split(at_draws[1:], 2)
    return (forwards - backwards) / (2 * _DRAW_SCALE)


@dataclass(frozen=True)
class Prior:
    """A normal prior on named groups of coefficients.

    They are independent, unless the prior is an earlier posterior with a ``joint_precision``.
    """

    groups: dict[str, Group]
    slices: dict[str, slice]
    mean: Array
    variance: Array
    joint_precision: Array | None = None

    @classmethod
    def of(cls, groups: dict[str, Group]) -> "Prior":
        """Lay the groups end to end."""
        sizes = [group.size for group in groups.values()]
        slices = {
            name: slice(end - size, end) for name, size, end in zip(groups, sizes, np.cumsum(sizes))
        }
        mean = np.repeat([group.mean for group in groups.values()], sizes)
        return cls(groups, slices, mean, np.repeat([g.spread**2 for g in groups.values()], sizes))

    @cached_property
    def precision(self) -> Array:
        """The inverse of the covariance matrix."""
        return np.diag(1 / self.variance) if self.joint_precision is None else self.joint_precision

    def joined(self, other: "Prior") -> "Prior":
        """Append groups that are independent of these."""
        independent = self.joint_precision is None
        return replace(
            Prior.of(self.groups | other.groups),
            mean=np.r_[self.mean, other.mean],
            variance=np.r_[self.variance, other.variance],
            joint_precision=None
            if independent
            else linalg.block_diag(self.precision, other.precision),
        )

    def without_data(self) -> Posterior:
        """Give the posterior of a model that has seen nothing."""
        return Posterior(self.mean, np.diag(np.sqrt(self.variance)))

    def revised(self, posterior: Posterior, weight: float) -> "Prior":
        """Take one step of the evidence approximation (MacKay, 1992).

        The starting spread counts as ``weight`` coefficients, so it stays where data are silent.
        """
        variance = self.variance.copy()
        measured = 1 - posterior.variances / variance
        squares = (posterior.mean - self.mean) ** 2
        for name, group in self.groups.items():
            if group.adaptive:
                part = self.slices[name]
                total = squares[part].sum() + weight * group.spread**2
                variance[part] = total / (max(measured[part].sum(), 0) + weight)
        return replace(self, variance=variance)
