"""The stored fixtures, and the bytes of a model file."""

import hashlib
import json
import struct
from pathlib import Path

import pandas as pd

VERSION_1 = Path(__file__).parent / "version1"


EXPECTED = json.loads((VERSION_1 / "expected.json").read_text())


def split_file(content):
    (length,) = struct.unpack_from("<Q", content, 16)
    return json.loads(content[24 : 24 + length]), content[24 + length : -32]


def join_file(description, data, version=1):
    text = json.dumps(description).encode()
    body = b"riskbound\r\n\x1a" + struct.pack("<IQ", version, len(text)) + text + data
    return body + hashlib.sha256(body).digest()


def nodes(tree):
    if isinstance(tree, dict | list):
        yield tree
        for child in tree.values() if isinstance(tree, dict) else tree:
            yield from nodes(child)


TABLE = pd.DataFrame(EXPECTED["rows"]).astype({"town": "category", "kind": "category"})
