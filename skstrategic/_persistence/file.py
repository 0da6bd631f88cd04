"""Write a policy to a file that holds only data, and read it back."""

import json
import os
import reprlib
import shutil
import uuid
from pathlib import Path
from typing import Any

from .._io.adapter import unwrapped
from .._io.serving import PolicyMixin, fitted_attributes
from .._policies.published import PublishedPolicy
from .digest import digest_of
from .fields import Field
from .policy import read_policy, write_policy
from .schema import read_ineligible, read_schema, write_schema

FORMAT = "skstrategic-policy"
VERSION = 3


class LoadedPolicy(PolicyMixin):
    """A policy read by :func:`load_policy`. It makes offers, but cannot learn.

    Attributes
    ----------
    levels_ : ndarray of shape (n_levels,)
        The levels, in order.
    """

    def __init__(self, document: dict[str, Any]) -> None:
        schema_field, policy_field = Field(document["content"], "content").items(2)
        schema = read_schema(schema_field)
        ineligible = schema_field["ineligible"].optional(read_ineligible, schema)
        policy = read_policy(policy_field, document["version"], schema, ineligible)
        vars(self).update(fitted_attributes(schema, policy))
        self._document = document  # exported as it came, in its own version

    def __repr__(self) -> str:
        return f"LoadedPolicy(levels={self._schema.levels.labels.tolist()})"


def export_policy(policy: Any, path: str | os.PathLike[str]) -> None:
    """Write a policy as versioned JSON, with no pickle and none of the logged rows.

    A file already at ``path`` keeps its owner and permissions, and stays whole if writing fails.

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
    document = _document(unwrapped(policy))
    _replace(Path(path).resolve(), json.dumps(document, allow_nan=False).encode())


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
        is_ours = isinstance(document, dict) and document.get("format") == FORMAT
        digest = is_ours and digest_of(document.setdefault("content"), document.get("version"))
    except (ValueError, OverflowError, RecursionError) as error:
        raise ValueError(
            f"{path} is truncated or is not a policy file ({error}). Export it again."
        ) from None
    if not is_ours:
        raise ValueError(f"{path} is not a policy file. Pass one that export_policy wrote.")
    if document.get("version") not in list(range(1, VERSION + 1)):
        raise ValueError(
            f"{path} has format version {reprlib.repr(document.get('version'))}, but this release "
            f"reads up to version {VERSION}. If the file is newer, upgrade skstrategic."
        )
    if document.get("sha256") != digest:
        raise ValueError(f"{path} has been altered: its checksum does not match. Export it again.")
    try:
        return LoadedPolicy(document)
    except ValueError as error:
        raise ValueError(f"{path} is damaged: {str(error).rstrip('.')}. Export it again.") from None


def _document(policy: Any) -> dict[str, Any]:
    if isinstance(policy, LoadedPolicy):
        return policy._document
    if isinstance(policy, PolicyMixin):
        policy._check_fitted()
    if not isinstance(getattr(policy, "_policy", None), PublishedPolicy):
        raise ValueError(
            f"{type(policy).__name__} cannot be exported: only a learner or gradient baseline "
            "can. If it ends a pipeline, move the other steps into its preprocessor=."
        )
    policy._check_current()
    ineligible = policy._policy.constraints.ineligible
    content = [write_schema(policy._schema, ineligible), write_policy(policy._policy)]
    return {
        "format": FORMAT,
        "version": VERSION,
        "sha256": digest_of(content, VERSION),
        "content": content,
    }


def _replace(target: Path, data: bytes) -> None:
    """Write a draft beside the file, where it inherits what the folder grants, and swap it in."""
    draft = target.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        with draft.open("xb") as file:
            same_readers = not target.exists() or _copy_access(target, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if same_readers:
            draft.replace(target)
        else:  # only writing in place keeps an owner that we may not assign
            draft.unlink()
            target.write_bytes(data)
    finally:
        draft.unlink(missing_ok=True)


def _copy_access(source: Path, draft: Path) -> bool:
    """Copy the mode, access lists and owner; tell whether the last was allowed."""
    shutil.copystat(source, draft)
    owner, ours = ((stat.st_uid, stat.st_gid) for stat in (source.stat(), draft.stat()))
    try:
        if owner != ours:
            os.chown(draft, *owner)
    except PermissionError:
        return False
    return True
