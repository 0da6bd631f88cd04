"""Policies that are networks of the fixed features."""

from dataclasses import dataclass, replace
from typing import Self

from scipy.special import expit

from .._core.constraints import Constraints
from .._core.sample import People
from .._numerics.arrays import clip_features
from .._numerics.network import Layers, forward
from .._typing import Array
from .menus import MenuPolicy

_NEVER = 4000.0  # added to the score of the empty menu, it outweighs any network's output


@dataclass(frozen=True)
class NetworkPolicy(MenuPolicy):
    """A network whose largest output picks the menu."""

    layers: Layers

    def picks(self, people: People) -> Array:
        """Number each person's menu."""
        return self.scores(people).argmax(axis=0)

    def scores(self, people: People) -> Array:
        """Give the network's output for every menu; shape (n_menus, n)."""
        return _outputs(self.layers, people)

    def rationed(self, amount: float) -> Self:
        """Favour the first menu, which offers nothing."""
        *layers, bias = self.layers
        bias = bias.copy()
        bias[0] += _NEVER**amount - 1
        return replace(self, layers=[*layers, bias])


@dataclass(frozen=True)
class LogitPolicy:
    """A network whose outputs are the logits of the offers, as in the paper."""

    constraints: Constraints
    layers: Layers

    def offers(self, people: People) -> Array:
        """Give each person's offers; shape (K, n)."""
        return self.constraints.project(expit(_outputs(self.layers, people)))


def _outputs(layers: Layers, people: People) -> Array:
    """Work in double precision, so that a batch and a single row break ties alike."""
    return forward(layers, clip_features(people.features).astype(float))
