"""Gaussian beliefs about coefficients, with prior variances learned by group."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from .._typing import Array

DRAW_SCALE = 0.3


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
        factor = linalg.cholesky(precision, check_finite=False)
        root = linalg.lapack.dtrtri(factor, overwrite_c=True)[0]
        return cls(root @ (pull @ root), root)

    @property
    def variances(self) -> Array:
        """The variance of each coefficient."""
        return np.einsum("ij,ij->i", self.root, self.root)

    def draws(self, n_pairs: int, rng: np.random.Generator) -> Array:
        """Give the mean, then short steps towards random draws, then those steps reversed."""
        steps = DRAW_SCALE * rng.standard_normal((n_pairs, self.root.shape[1])) @ self.root.T
        return self.mean + np.concatenate([0 * self.mean[None], steps, -steps])


def errors(probed: Array) -> Array:
    """Turn a quantity measured at each probe into draws of its error, by the delta method.

    Whole draws would mislead: they leave the curved ridge along which the data fit.
    """
    forwards, backwards = np.split(probed[1:], 2)
    return (forwards - backwards) / (2 * DRAW_SCALE)


@dataclass(frozen=True)
class Prior:
    """Independent normal priors on named groups of coefficients."""

    groups: dict[str, Group]
    slices: dict[str, slice]
    mean: Array
    variance: Array

    @classmethod
    def of(cls, groups: dict[str, Group]) -> "Prior":
        """Lay the groups end to end."""
        sizes = [group.size for group in groups.values()]
        slices = {
            name: slice(end - size, end) for name, size, end in zip(groups, sizes, np.cumsum(sizes))
        }
        mean = np.repeat([group.mean for group in groups.values()], sizes)
        return cls(groups, slices, mean, np.repeat([g.spread**2 for g in groups.values()], sizes))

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
