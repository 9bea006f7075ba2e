"""Takes over models that were fitted elsewhere."""

from collections.abc import Iterable
from typing import Any

from sklearn.exceptions import NotFittedError

from riskbound._adapters.borrowed import BorrowedModel
from riskbound._adapters.fit_params import OFFSET_REMEDY
from riskbound._adapters.fuse import fuse
from riskbound._adapters.registry import adapter_of
from riskbound._models.base import Members
from riskbound._models.composite import OnColumns
from riskbound._tables.frames import Name, as_table, column_names, take_columns
from riskbound._tables.schema import Schema
from riskbound._types import Function, Model, Table


def own_copy(model: Model | Function, name: str = "estimator") -> Model:
    """A fitted model that the user's later refits cannot change, or else one that notices them."""
    adapter = adapter_of(model := behind_method(model))
    if not is_function(model):
        require_regressor(model)
    if not adapter.is_fitted():
        raise NotFittedError(
            f"{name} is not fitted, and calibrate trains nothing. Fit it first, or call fit."
        )
    if adapter.final_step().trained_with_offset():
        raise ValueError(f"{name} was trained with an offset for each row. {OFFSET_REMEDY}")
    try:
        duplicate = adapter.copy()
    except Exception:  # sessions, sockets and tensors each refuse with an error of their own
        return BorrowedModel(model)
    # A function's copy still shares its closure and its globals.
    return BorrowedModel(duplicate) if is_function(model) else duplicate


def behind_method(model: Any) -> Any:
    """For a library model's own `predict`, the model, which can be copied, fused and asked for its columns."""
    owner = getattr(model, "__self__", None)
    return owner if adapter_of(owner).kind and model == getattr(owner, "predict", None) else model


def is_function(model: object) -> bool:
    return callable(model) and not hasattr(model, "predict")


def needed_columns(X: Table, models: Iterable[Model], readers: Iterable[Any]) -> Table:
    """X with the columns that the models know, in their order, and then any that `readers` may look at.

    A reader is a column's name, or one of the user's functions, which may look at all.
    """
    names = column_names(X := as_table(X))
    if names is None:
        return X
    wanted = [name for model in models for name in _known_names(model, names)]
    for reader in readers:
        if callable(reader):
            wanted += names
        elif isinstance(reader, str | int) and reader in names:
            wanted.append(reader)
    kept = tuple(dict.fromkeys(wanted))
    return Schema(kept, len(kept)).match(X).table


def fuse_on_own_columns(model: Model, X: Table) -> Members:
    if (positions := _own_positions(model, X)) is None:
        return fuse([model], X)
    X = take_columns(X, positions)
    return OnColumns(fuse([model], X), positions, Schema.of(X))


def own_columns(model: Model, X: Table) -> Table:
    """X without the columns that only the options or other models read."""
    return X if (positions := _own_positions(model, X)) is None else take_columns(X, positions)


def _own_positions(model: Model, X: Table) -> tuple[int, ...] | None:
    """None if the model takes X as it is."""
    names = column_names(X)
    if names is None or (known := _known_names(model, names)) == names:
        return None
    return tuple(map(names.index, known))


def _known_names(model: Model, names: tuple[Name, ...]) -> tuple[Name, ...]:
    """The model's own columns as the table spells them, or all of the table's if either has no real names."""
    adapter = adapter_of(model)
    known = adapter.feature_names()
    spelling = {adapter.spell(name): name for name in names}
    if known is None or (
        spelling.keys().isdisjoint(known) and not any(isinstance(name, str) for name in names)
    ):
        return names
    return tuple(spelling.get(name, name) for name in known)


def is_frozen(model: object) -> bool:
    return adapter_of(model).kind == "FrozenEstimator"


def require_regressor(model: object) -> None:
    if not adapter_of(model).is_regressor():
        raise ValueError(
            f"{type(model).__name__} is not a regressor. Give a model whose predict gives numbers."
        )


def require_trainable(model: object, name: str = "estimator") -> None:
    remedy = "Fit it yourself, then call calibrate."
    if is_function(model):
        raise ValueError(
            f"fit trains clones, and {name} is a function. Give an estimator, or call calibrate."
        )
    require_regressor(model)
    if not hasattr(model, "get_params"):
        raise ValueError(
            f"fit trains clones, and {type(model).__name__} has no get_params to clone it by. {remedy}"
        )
    try:
        adapter_of(model).clone()
    except TypeError as error:
        raise ValueError(f"fit trains clones, and {name} cannot be cloned ({error}). {remedy}") from error
