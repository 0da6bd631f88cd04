"""The checksum of a policy file's content."""

import json
import struct
from hashlib import sha256
from typing import Any


def digest_of(content: Any, version: Any) -> str:
    """Hash the values themselves; before version 3, Python's way of printing them."""
    if version in (1, 2):
        return sha256(
            json.dumps(content, sort_keys=True, separators=(",", ":")).encode()
        ).hexdigest()
    return sha256(_canonical(content)).hexdigest()


def _canonical(value: Any) -> bytes:
    if value is None or isinstance(value, bool):
        return {None: b"n", True: b"t", False: b"f"}[value]
    if isinstance(value, str):
        return b"s" + struct.pack(">I", len(value.encode())) + value.encode()
    if isinstance(value, dict):
        pairs = sorted(value.items(), key=lambda pair: pair[0].encode())
        return b"o" + _canonical([each for pair in pairs for each in pair])
    if isinstance(value, list | tuple):
        return b"a" + struct.pack(">I", len(value)) + b"".join(map(_canonical, value))
    return b"d" + struct.pack(">d", float(value) + 0.0)  # -0 is 0
