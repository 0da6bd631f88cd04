"""The half of a policy file that turns features into offers."""

from typing import Any

import numpy as np

from .._core.constraints import Constraints
from .._core.interfaces import Policy
from .._io.schema import Schema
from .._numerics.arrays import FEATURE_CLIP
from .._numerics.network import Layers
from .._policies.lottery import Lottery
from .._policies.menus import MenuPolicy
from .._policies.network import LogitPolicy, NetworkPolicy
from .._policies.published import PublishedPolicy
from .._policies.readable import ReadablePolicy
from .._typing import Array, Column
from .fields import LARGEST, Field, array_field
from .readable import read_readable, write_readable
from .version_1 import MidrangeConstraints, read_stripes


def write_policy(policy: PublishedPolicy) -> dict[str, Any]:
    """Write what ``read_policy`` reads, in the latest version."""
    core, constraints = policy.core, policy.constraints
    assert isinstance(core, ReadablePolicy | NetworkPolicy | LogitPolicy)
    return {
        "part": "Policy",
        "rules": {
            "part": "Rules",
            "monotone": constraints.monotone,
            "binary": constraints.binary,
            "max_treated": constraints.max_treated and float(constraints.max_treated),
        },
        "layers": None if isinstance(core, ReadablePolicy) else [*map(array_field, core.layers)],
        "segments": write_readable(core) if isinstance(core, ReadablePolicy) else None,
        "menus": array_field(core.menus) if isinstance(core, MenuPolicy) else None,
        "lottery": policy.lottery and _write_lottery(policy.lottery),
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
        shape=schema.movable.free.shape,
    )
    menus = field["menus"].optional(Field.array, (n_levels, None), 0, 1)
    core: Policy
    lottery = None
    if menus is None:
        core = LogitPolicy(constraints, _read_layers(field["layers"], n_features, n_levels))
    else:
        segments = field.get("segments").optional(read_readable, constraints, menus, schema)
        core = segments or NetworkPolicy(
            constraints, menus, _read_layers(field["layers"], n_features, menus.shape[1])
        )
        lottery = field["lottery"].optional(_read_lottery, menus) if version > 1 else None
    if version == 1:
        core = field["variation"].optional(read_stripes, core, n_features) or core
    shares = (field[name].number(0, 1) for name in ("scale", "pilot_share"))
    return PublishedPolicy(core, lottery, *shares)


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


def _write_lottery(lottery: Lottery) -> dict[str, Any]:
    menus, chances = array_field(lottery.menus), array_field(lottery.chances)
    return {"part": "Lottery", "menus": menus, "chances": chances}


def _read_lottery(field: Field, own: Array) -> Lottery:
    field.part("Lottery")
    menus = field["menus"].array((len(own), None), 0, 1)
    field["menus"].require(menus.size, "at least one menu")
    chances = field["chances"].array((own.shape[1], menus.shape[1]), 0, 1)
    field["chances"].require(chances.sum(axis=1).max() <= 1, "chances that add up to at most 1")
    return Lottery(menus, chances)
