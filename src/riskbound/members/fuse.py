"""Chooses how a group of fitted models will predict."""

from collections.abc import Sequence

from riskbound._types import Model, Table
from riskbound.members.base import Members, NativeMembers


def fuse(models: Sequence[Model], X: Table) -> Members:
    """The fastest form of the models that agrees with their own `predict` on rows like X."""
    return NativeMembers(tuple(models), "no reader knows this kind of model")
