"""Reads the binary JSON in which XGBoost writes a model."""

from typing import Any

from riskbound._kernels import _ubjson


def decode(data: bytes) -> Any:
    """Typed arrays come as big-endian views of the data."""
    return _ubjson.Reader(data).value()
