"""How to evaluate: what the caller said, completed by what the policies know."""

from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any

import numpy as np

from .._core.params import by_column, check_params
from .._core.problem import Problem
from .._estimation.models import check_models
from .._io.adapter import as_it_sees, our_policy
from .._io.bands import BandColumn
from .._io.schema import Schema
from .._io.table import Table
from .._typing import Column

# The settings that state the task, with their defaults.
_TASK = {"cost": 0.0, "objective": "effect", "untreated_outcome": None, "ignorable_delay": False}
_PROBE = 1000  # rows on which two columns must agree to be the same


@dataclass(frozen=True)
class Options:
    """The keyword arguments of ``policy_value``; None leaves one to the policies."""

    manipulable: Any = None
    levels: Any = None
    cutpoints: Any = None
    cost: float | str | None = None
    objective: str | None = None
    untreated_outcome: float | None = None
    ignorable_delay: bool | None = None
    cate_estimator: Any = None
    behavior_model: Any = None
    cv: Any = 2
    random_state: Any = 0
    confidence_level: float = 0.95
    n_jobs: int | None = None
    faking: Any = None

    def __post_init__(self) -> None:
        check_params(**{name: value for name, value in vars(self).items() if value is not None})
        check_models(self.behavior_model, self.cate_estimator)

    def problem(self, schema: Schema) -> Problem:
        """State the task. Constraints are each policy's own affair."""
        task: dict[str, Any] = _TASK | {
            name: v for name in _TASK if (v := getattr(self, name)) is not None
        }
        if np.shape(self.faking) not in ((), (schema.movable.grid.n_columns,)):
            raise ValueError(
                f"faking={self.faking!r} must be one share, or one for each of the "
                f"{schema.movable.grid.n_columns} movable columns."
            )
        return Problem(schema.movable.free, **task, faking=self.faking)

    def with_task_of(self, policies: list[Any], X: Any) -> "Options":
        """Take what was left unsaid of the task from the learners among the policies."""
        tasks = [_task(policy, X) for policy in policies]
        found: dict[str, Any] = {}
        for name in (name for name in _TASK if getattr(self, name) is None):
            stated = {task[name] for task in tasks if task.get(name) is not None}
            if name == "ignorable_delay":  # one learner's word is enough, as it is about the log
                stated &= {True}
            if len(stated) > 1:
                raise ValueError(
                    f"The learners differ in {name}: {sorted(stated, key=str)}. Say which one to "
                    f"value them all under, with {name}=."
                )
            found[name] = stated.pop() if stated else None
        return replace(self, **found)

    def with_column_of(self, policies: list[Any], X: Any) -> "Options":
        """Fill in what is missing about the movable column, if the policies know it."""
        known = [(policy, ours._schema) for policy in policies if (ours := our_policy(policy))]
        if not known or self.levels is not None or self.cutpoints is not None:
            return self
        (policy, schema), stated = known[0], by_column(self.manipulable, None, None)
        if self.manipulable is not None and len(stated) != len(schema.movable.columns):
            return self
        seen = as_it_sees(policy, X)
        found: list[tuple[Any, Any, Any]] = []
        for d, (column, (name, _, _)) in enumerate(zip(schema.movable.columns, cycle(stated))):
            if name is None and len(column.positions) == 1:
                name = _passed_through(X, seen, column.positions[0])
            if isinstance(column, BandColumn):
                alike = (c for _, each in known for c in each.movable.columns[d : d + 1])
                edges = [c.cutpoints for c in alike if isinstance(c, BandColumn)]
                found.append((name, None, np.unique(np.concatenate(edges))))
            else:
                found.append((name, column.levels.labels, None))
        manipulable, levels, cutpoints = map(list, zip(*found))
        return replace(self, manipulable=manipulable, levels=levels, cutpoints=cutpoints)


def _task(policy: Any, X: Any) -> dict[str, Any]:
    """Give what a learner was told of the task, with a cost column under its name in X."""
    ours = our_policy(policy)
    task = {name: getattr(ours, name) for name in _TASK if hasattr(ours, name)}
    if isinstance(task.get("cost"), str):
        seen = as_it_sees(policy, X)
        found = _passed_through(X, seen, seen.position(task["cost"], "cost"))
        task["cost"] = found if isinstance(found, str) else task["cost"]
    return task


def _passed_through(X: Any, seen: Table, position: int) -> Column | None:
    """Find the column of X that reaches a policy unchanged, at ``position``."""
    raw, target = Table(X), seen.columns[position][:_PROBE].tolist()
    for j in (position, *range(raw.n_columns)):
        if j < raw.n_columns and raw.columns[j][:_PROBE].tolist() == target:
            return raw.names[j] if raw.names else j
    return None
