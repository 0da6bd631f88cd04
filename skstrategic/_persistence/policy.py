"""The half of a policy file that turns features into offers."""

from typing import Any

import numpy as np

from .._core.constraints import Constraints
from .._io.schema import Schema
from .._numerics.arrays import FEATURE_CLIP
from .._numerics.network import Layers
from .._policies.network import LogitPolicy, MenuPolicy
from .._policies.published import PublishedPolicy, Stripes
from .._typing import Array, Column
from .fields import LARGEST, Field, array_field

_FARTHEST_STRIPE = 1e9  # keeps a stripe's number within an integer


class MidrangeConstraints(Constraints):
    """Version 1 made offers monotone by the mean of the running maximum and minimum."""

    def _rising(self, offers: Array, sizes: Array) -> Array:
        return (np.maximum.accumulate(offers) + np.minimum.accumulate(offers[::-1])[::-1]) / 2


def write_policy(policy: PublishedPolicy) -> dict[str, Any]:
    """Write what ``read_policy`` reads, in the latest version."""
    core, constraints = policy.core, policy.constraints
    return {
        "part": "Policy",
        "rules": {
            "part": "Rules",
            "monotone": constraints.monotone,
            "binary": constraints.binary,
            "max_treated": constraints.max_treated and float(constraints.max_treated),
        },
        "layers": [array_field(layer) for layer in core.layers],
        "menus": array_field(core.menus) if isinstance(core, MenuPolicy) else None,
        "variation": policy.stripes and _write_stripes(policy.stripes),
        "scale": float(policy.scale),
        "pilot_share": float(policy.pilot_share),
    }


def read_policy(
    field: Field, version: int, schema: Schema, ineligible: Column | None
) -> PublishedPolicy:
    """Read a policy that gives a probability at each of the schema's levels, whatever X holds."""
    field.part("Policy")
    n_features, n_levels, rules = schema.encoder.n_features, len(schema.groups), field["rules"]
    rules.part("Rules")
    constraints = (MidrangeConstraints if version == 1 else Constraints)(
        schema.groups,
        rules["monotone"].flag(),
        rules["binary"].flag(),
        rules["max_treated"].optional(Field.number, 0, 1),
        ineligible,
    )
    menus = field["menus"].optional(Field.array, (n_levels, None), 0, 1)
    n_outputs = n_levels if menus is None else menus.shape[1]
    layers = _read_layers(field["layers"], n_features, n_outputs)
    return PublishedPolicy(
        LogitPolicy(constraints, layers)
        if menus is None
        else MenuPolicy(constraints, layers, menus),
        field["variation"].optional(_read_stripes, n_features, n_levels),
        field["scale"].number(0, 1),
        field["pilot_share"].number(0, 1),
    )


def _read_layers(field: Field, n_inputs: int, n_outputs: int) -> Layers:
    parts, layers, width, largest = field.items(), [], n_inputs, FEATURE_CLIP
    field.require(parts and len(parts) % 2 == 0, "pairs of weights and biases")
    for weights, bias in zip(parts[::2], parts[1::2]):
        layers.append(weights.array((None, width)))
        width = len(layers[-1])
        layers.append(bias.array((width, 1)))
        size = sum(float(np.abs(part).max(initial=0)) for part in layers[-2:])
        largest *= 1 + size * (1 + layers[-2].shape[1])  # bounds every unit's output
    field.require(0 < width == n_outputs, f"a network with {n_outputs} outputs, and not none")
    field.require(largest < LARGEST, "small enough not to overflow")
    return layers


def _write_stripes(stripes: Stripes) -> dict[str, Any]:
    return {
        "part": "Variation",
        "direction": array_field(stripes.direction),
        "phase": stripes.phase,
        "offers": array_field(stripes.offers),
        "stretch": array_field(stripes.stretch),
        "weights": array_field(stripes.weights),
    }


def _read_stripes(field: Field, n_features: int, n_levels: int) -> Stripes:
    field.part("Variation")
    weights = field["weights"].array((None,), 0, 1)
    field["weights"].require(len(weights), "at least one stripe")
    return Stripes(
        field["direction"].array((n_features,), -_FARTHEST_STRIPE, _FARTHEST_STRIPE),
        field["phase"].number(-_FARTHEST_STRIPE, _FARTHEST_STRIPE),
        field["offers"].array((n_levels, len(weights)), 0, 1),
        field["stretch"].array(weights.shape, 0),
        weights,
    )
