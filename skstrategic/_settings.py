"""Sort an estimator's parameters into what the solvers are told."""

from typing import Any

import numpy as np

from ._core.constraints import Constraints
from ._core.params import by_column
from ._core.problem import Problem
from ._estimation.models import ModelChoice
from ._io.schema import Schema, check_order
from ._io.table import Table
from ._io.variables import check_no_times, variables_of
from ._policies.readable import ROUNDING
from ._solvers.forms import Form
from ._solvers.state import Settings

READING = ("manipulable", "levels", "cutpoints", "preprocessor")  # these shape the buffer
RULES = ("monotone", "binary_offers", "max_treated", "ineligible", "budget")
FORM = ("policy_class", "max_segments", "monotonic_cst")
_TUNING = ("alpha", "learning_rate", "exploration", "warmup_rounds", "max_loss")


def settings_of(params: dict[str, Any], schema: Schema) -> Settings:
    """Sort the parameters; the baselines lack some of them."""
    monotone, binary, cap, ineligible, budget = map(params.get, RULES)
    name, free = params.get("policy_class", "network"), schema.movable.free
    rules = bool(monotone), bool(binary), cap, ineligible, budget
    constraints = Constraints(
        free.groups, *rules, free.shape, 0.0 if name == "network" else ROUNDING
    )
    task = params.get("objective", "effect"), params["cost"], params["untreated_outcome"]
    models = ModelChoice.of(schema, params.get("behavior_model"), params["cate_estimator"])
    sizes = params.get("hidden_layer_sizes")
    sizes = None if sizes is None else tuple(np.atleast_1d(sizes).tolist())
    tuning = {name: params[name] for name in _TUNING if name in params}
    problem = Problem(constraints, *task, params.get("ignorable_delay", False))
    if name != "network":
        variables = variables_of(schema, params["monotonic_cst"])
        tuning["form"] = Form(name, params["max_segments"], variables)
    return Settings(problem, models, sizes, **tuning)


def check_table(table: Table, schema: Schema, params: dict[str, Any], ordered: bool) -> None:
    """Check what only some settings need; the levels may be known to be ``ordered``."""
    if params.get("monotone") and not ordered:
        check_order(schema, table, by_column(*(params[name] for name in READING[:3])))
    if params.get("policy_class", "network") != "network":
        check_no_times(table, schema)
