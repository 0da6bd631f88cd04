"""Write a policy to a file that holds only data, and read it back."""

import hashlib
import json
import os
from dataclasses import dataclass, fields, is_dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from ._affine import check_scalers, scale_and_shift
from ._bands import BandColumn
from ._features import Encoder
from ._levels import Levels
from ._movable import LevelColumn
from ._policy import Policy, Variation
from ._published import PolicyMixin, fitted_attributes
from ._rules import Rules
from ._schema import Schema
from ._table import Table, plain
from ._typing import Array

FORMAT = "skstrategic-policy"
VERSION = 1


@dataclass(frozen=True)
class Scaling:
    """What is left of a preprocessor made of scalers."""

    scale: Array
    shift: Array

    def transform(self, X: Any) -> Array:
        """Scale and shift every column."""
        table = Table(X)
        return table.block(np.arange(table.n_columns), slice(None)).T * self.scale + self.shift


# A file names these parts and their fields, so renaming any of them makes a new format version.
_PARTS = {
    part.__name__: part
    for part in (BandColumn, Encoder, LevelColumn, Policy, Rules, Scaling, Schema, Variation)
}


class LoadedPolicy(PolicyMixin):
    """A policy read by :func:`load_policy`. It makes offers, but cannot learn.

    Attributes
    ----------
    levels_ : ndarray of shape (n_levels,)
        The levels, in order.
    """

    def __repr__(self) -> str:
        return f"LoadedPolicy(levels={self._schema.levels.labels.tolist()})"


def export_policy(policy: Any, path: str | os.PathLike[str]) -> None:
    """Write a policy as versioned JSON, with no pickle and none of the logged rows.

    If writing fails, any file already at ``path`` stays whole.

    Parameters
    ----------
    policy : object
        A fitted learner or gradient baseline, a search over one, or a loaded policy. Its
        ``preprocessor``, if any, must consist of affine scalers.
    path : str or path-like
        Where to write.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from skstrategic import StrategicPolicyLearner, export_policy, load_policy
    >>> from skstrategic.simulation import make_coupon
    >>> X, y = make_coupon().deploy("pilot", 1000, random_state=0)
    >>> learner = StrategicPolicyLearner(random_state=0).fit(X, y)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     export_policy(learner, pathlib.Path(folder, "policy.json"))
    ...     loaded = load_policy(pathlib.Path(folder, "policy.json"))
    >>> bool((loaded.predict_proba(X) == learner.predict_proba(X)).all())
    True
    """
    content = _encode(list(_exportable(getattr(policy, "best_estimator_", policy))))
    document = {
        "format": FORMAT,
        "version": VERSION,
        "sha256": _digest(content),
        "content": content,
    }
    target = Path(path).resolve()
    with TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder, target.name)
        with draft.open("w", encoding="utf-8") as file:
            json.dump(document, file, allow_nan=False)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        os.replace(draft, target)


def load_policy(path: str | os.PathLike[str]) -> LoadedPolicy:
    """Read a policy written by :func:`export_policy`, in this release or an earlier one.

    Parameters
    ----------
    path : str or path-like
        The file.

    Returns
    -------
    LoadedPolicy
        Has ``predict_proba`` and ``predict``, and works with :func:`offers`, :func:`decide`
        and :func:`policy_value`.
    """
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{path} is truncated or is not a policy file ({error}). Export it again."
        ) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{path} is not a policy file. Pass one that export_policy wrote.")
    if document.get("version") != VERSION:
        raise ValueError(
            f"{path} has format version {document.get('version')!r}, but this release reads "
            f"version {VERSION}. If the file is newer, upgrade skstrategic."
        )
    if document.get("sha256") != _digest(document.get("content")):
        raise ValueError(f"{path} has been altered: its checksum does not match. Export it again.")
    policy = LoadedPolicy()
    vars(policy).update(fitted_attributes(*_decode(document["content"])))
    return policy


def _exportable(policy: Any) -> tuple[Schema, Policy]:
    if isinstance(policy, PolicyMixin):
        policy._check_fitted()
    if not isinstance(getattr(policy, "_policy", None), Policy):
        raise ValueError(
            f"{type(policy).__name__} cannot be exported: only a learner or gradient baseline "
            "can. If it ends a pipeline, move the other steps into its preprocessor=."
        )
    schema = replace(policy._schema, cost=0.0)
    if isinstance(schema.preprocessor, BaseEstimator):
        try:
            check_scalers(schema.preprocessor)
        except ValueError as error:
            raise ValueError(
                f"The preprocessor cannot be exported. {error} Without a preprocessor, the "
                "learner scales, imputes and encodes by rules that can be."
            ) from None
        schema = replace(schema, preprocessor=Scaling(*scale_and_shift(schema.preprocessor)))
    return schema, policy._policy


def _encode(part: Any) -> Any:
    if is_dataclass(part):
        return {"part": type(part).__name__} | {
            f.name: _encode(getattr(part, f.name)) for f in fields(part)
        }
    if isinstance(part, Levels):
        return {"part": "Levels", "labels": _encode(part.labels.tolist())}
    if isinstance(part, np.ndarray):
        return {
            "part": "array",
            "dtype": part.dtype.name,
            "shape": part.shape,
            "values": part.ravel().tolist(),
        }
    if isinstance(part, list):
        return [_encode(item) for item in part]
    # Other labels, such as intervals, are matched by their text.
    return plain(part) if isinstance(plain(part), str | int | float | None) else str(part)


def _decode(content: Any) -> Any:
    if isinstance(content, list):
        return [_decode(item) for item in content]
    if not isinstance(content, dict):
        return content
    if content["part"] == "array":
        return np.array(content["values"], content["dtype"]).reshape(content["shape"])
    part = Levels if content["part"] == "Levels" else _PARTS[content["part"]]
    return part(**{name: _decode(value) for name, value in content.items() if name != "part"})


def _digest(content: Any) -> str:
    return hashlib.sha256(
        json.dumps(content, sort_keys=True, separators=(",", ":")).encode()
    ).hexdigest()
