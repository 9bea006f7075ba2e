"""The model file: a tree of parts, with no pickle in it. docs/file-format.md describes the bytes."""

import hashlib
import json
import math
import os
import struct
import uuid
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from riskbound._format.parts import Part

VERSION = 1
_MAGIC = b"riskbound\r\n\x1a"
_PREFIX = struct.Struct("<12sIQ")  # magic, version, length of the description
_DIGEST_SIZE = hashlib.sha256().digest_size
_DTYPES = frozenset({"|b1", "|u1", "|i1", "<u2", "<i2", "<u4", "<i4", "<u8", "<i8", "<f4", "<f8"})

Stored = TypeVar("Stored", bound=Part)


def save(part: Part, path: str | Path) -> None:
    """Write beside the target and then rename, so that a failure leaves an earlier file whole."""
    writer = _Writer()
    description = json.dumps(writer.describe(part, ()), allow_nan=False).encode()
    if writer.refused:
        raise ValueError(
            f"These parts cannot be stored without pickle: {'; '.join(writer.refused)}. "
            "Use joblib.dump, and load that file only where you trust it."
        )
    body = _PREFIX.pack(_MAGIC, VERSION, len(description)) + description + writer.data
    path = Path(path)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            file.writelines([body, hashlib.sha256(body).digest()])
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | Path, kind: type[Stored]) -> Stored:
    content = memoryview(Path(path).read_bytes())
    if content[: len(_MAGIC)] != _MAGIC[: len(content)]:
        raise ValueError(
            f"{path} is not a riskbound file. If joblib.dump wrote it, open it with joblib.load."
        )
    damaged = f"{path} is truncated, altered or damaged"
    if len(content) < _PREFIX.size + _DIGEST_SIZE:
        raise ValueError(f"{damaged}: it is too short. Save or copy it again.")
    _, version, length = _PREFIX.unpack_from(content)
    if version > VERSION:
        raise ValueError(
            f"{path} has the newer format version {version}, and this reads {VERSION}. Upgrade riskbound."
        )
    body = content[:-_DIGEST_SIZE]
    if hashlib.sha256(body).digest() != content[-_DIGEST_SIZE:]:
        raise ValueError(f"{damaged}: its checksum does not match. Save or copy it again.")
    try:
        description = json.loads(bytes(body[_PREFIX.size : _PREFIX.size + length]))
        part = _read(description, body[_PREFIX.size + length :])
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise ValueError(f"{damaged}: {error!r}. Save it again.") from error
    if not isinstance(part, kind):
        found = getattr(part, "stored_as", None)
        raise ValueError(
            f"{path} holds a {found}, not a {kind.stored_as}. Open it with the class that saved it."
        )
    return part


class _Writer:
    def __init__(self) -> None:
        self.data = bytearray()
        self.refused: list[str] = []

    def describe(self, value: Any, place: tuple[str, ...]) -> Any:
        if isinstance(value, np.bool_ | np.number):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, tuple):
            return [self.describe(item, place) for item in value]
        if isinstance(value, np.ndarray) and value.dtype.str in _DTYPES:
            offset = len(self.data)
            self.data += value.tobytes()
            return {"array": value.dtype.str, "shape": value.shape, "offset": offset}
        if isinstance(value, Part) and value.stored_as:
            kept = [item.name for item in fields(value) if item.init and item.metadata.get("stored", True)]
            arguments = {name: self.describe(getattr(value, name), (*place, name)) for name in kept}
            return {"part": value.stored_as, "arguments": arguments}
        self.refused.append(f"{'.'.join(place)} ({getattr(value, 'path', None) or type(value).__name__})")
        return None


def _read(node: Any, data: memoryview) -> Any:
    if isinstance(node, list):
        return tuple(_read(item, data) for item in node)
    if not isinstance(node, dict):
        return node
    if "float" in node:
        return float(node["float"])
    if "array" in node:
        if node["array"] not in _DTYPES or min(node["shape"], default=0) < 0:
            raise ValueError("an array has an unknown type or a negative size")
        flat = np.frombuffer(data, node["array"], math.prod(node["shape"]), node["offset"])
        return flat.reshape(node["shape"]).copy()
    arguments = {name: _read(value, data) for name, value in node["arguments"].items()}
    return Part.stored_kinds[node["part"]](**arguments)
