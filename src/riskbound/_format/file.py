"""The model file: a tree of parts, with no pickle in it. docs/file-format.md describes the bytes."""

import errno
import hashlib
import io
import json
import os
import shutil
import struct
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, TypeAlias, TypeVar

from riskbound._format.description import Writer, read
from riskbound._format.parts import Part
from riskbound._format.registry import VERSION, stored_name

_MAGIC = b"riskbound\r\n\x1a"
_PREFIX = struct.Struct("<12sIQ")  # magic, version, length of the description
_DIGEST_SIZE = hashlib.sha256().digest_size

File: TypeAlias = str | os.PathLike[str] | BinaryIO
Loaded = TypeVar("Loaded", bound=Part)


def save(part: Part, file: File) -> None:
    writer = Writer()
    description = json.dumps(writer.describe(part), allow_nan=False).encode()
    if writer.refused:
        raise ValueError(
            f"These parts cannot be stored without pickle: {'; '.join(writer.refused)}. "
            "Use joblib.dump, and load that file only where you trust it."
        )
    body = _PREFIX.pack(_MAGIC, writer.version, len(description)) + description + writer.data
    content = body + hashlib.sha256(body).digest()
    if not isinstance(file, str | os.PathLike):
        _require_binary(file, "write")
        file.write(content)
        return
    try:
        _replace(Path(os.path.realpath(file)), content)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(file)) from None


def _require_binary(file: object, method: str) -> None:
    if isinstance(file, io.TextIOBase) or not hasattr(file, method):
        raise ValueError(
            f"file is a {type(file).__name__}. Give a path, or a file object that is open to {method} in binary mode."
        )


def _replace(target: Path, content: bytes) -> None:
    """Writes beside the target and then renames, so that a failure leaves an earlier file whole."""
    if target.exists() and not target.is_file():
        raise OSError(errno.EINVAL, "A model can only be saved as a regular file")
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.touch(0o600 if target.exists() else 0o666, exist_ok=False)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def load(file: File, kind: type[Loaded], check: Callable[[Loaded], object]) -> Loaded:
    """`check` may raise any error that damage can cause."""
    if isinstance(file, str | os.PathLike):
        content, path = memoryview(Path(file).read_bytes()), file
    else:
        _require_binary(file, "read")
        content, path = memoryview(file.read()), "The file"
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
        part = read(description, body[_PREFIX.size + length :])
        if isinstance(part, kind):
            check(part)
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise ValueError(f"{damaged}: {error!r}. Save it again.") from error
    if not isinstance(part, kind):
        found, wanted = (str(stored_name(each)).replace("_", " ") for each in (type(part), kind))
        raise ValueError(f"{path} holds a {found}, not a {wanted}. Open it with the class that saved it.")
    return part
