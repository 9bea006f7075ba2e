"""What the keyword arguments of a model's `fit` mean, however they are addressed to it."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import get_config

from riskbound._adapters.base import Settings
from riskbound._adapters.registry import adapter_of
from riskbound._tables.frames import count_rows
from riskbound._types import Floats, LibraryModel, Table

OFFSET_REMEDY = (
    "predict(X) leaves the offset out, so the predictions would be wrong. Put the offset in a column of X, and name "
    "that column with offset=..., so that it reaches every prediction too."
)
# These describe validation data or columns, and are whole even if their length is the rows'.
_NOT_PER_ROW = re.compile(r"eval|_val$|feature|callbacks")


def parameter_names(model: LibraryModel, fit_params: Settings) -> dict[str, str]:
    """For each key, its name in the `fit` that consumes it: without a step's prefix or a routing alias."""
    aliases: dict[str, str] = {}
    if fit_params and get_config()["enable_metadata_routing"]:
        for _, part in adapter_of(model).parts():
            routing = (
                part.model.get_metadata_routing() if hasattr(part.model, "get_metadata_routing") else None
            )
            requests = getattr(getattr(routing, "fit", None), "requests", {})
            aliases |= {alias: name for name, alias in requests.items()}
    return {key: aliases.get(key, key.rpartition("__")[2]) for key in fit_params}


def per_row_keys(model: LibraryModel, fit_params: Settings, rows: int) -> list[str]:
    """The keys whose values must be cut along with the training rows."""
    return [
        key
        for key, name in parameter_names(model, fit_params).items()
        if _is_sequence(fit_params[key])
        and not _NOT_PER_ROW.search(name)
        and count_rows(fit_params[key]) == rows
    ]


def refuse_offsets(model: LibraryModel, fit_params: Settings) -> None:
    for key, name in parameter_names(model, fit_params).items():
        if _is_sequence(fit_params[key]) and any(
            name in part.offset_parameters for _, part in adapter_of(model).parts()
        ):
            raise ValueError(f"{key} gives each row an offset in training. {OFFSET_REMEDY}")


def relabel_validation(
    fitted: LibraryModel, fit_params: Settings, relabel: Callable[[Floats, Floats], Floats]
) -> Settings:
    """The parameters with `relabel(labels, the fitted model's predictions)` for all validation labels."""
    predict = adapter_of(fitted).predict_validation
    return change_validation(
        fitted, fit_params, lambda X, y, parameter: (X, relabel(np.ravel(y), predict(X, parameter)))
    )


def change_validation(
    model: LibraryModel, fit_params: Settings, change: Callable[[Table, Any, str], tuple[Table, Any]]
) -> Settings:
    """The parameters with `change(X, y, the parameter that holds X)` for each validation set in turn."""
    changed, pairs = dict(fit_params), adapter_of(model).final_step().validation_parameters
    names = parameter_names(model, {key: value for key, value in fit_params.items() if value is not None})
    keys = {name: key for key, name in names.items()}
    for key, name in names.items():
        value = fit_params[key]
        if name == "eval_set":
            sets = value if isinstance(value, list) else [value]
            if not all(isinstance(pair, tuple | list) for pair in sets):
                raise ValueError(f"The rows and labels in {key} must be read here. Give it as (X, y) pairs.")
            changed[key] = [change(X, y, name) for X, y in sets]
        elif pairs.get(name) in keys:
            X = fit_params[rows := keys[pairs[name]]]
            if isinstance(X, tuple):
                sets = [change(table, labels, pairs[name]) for table, labels in zip(X, value, strict=True)]
                changed[rows], changed[key] = zip(*sets, strict=True)
            else:
                changed[rows], changed[key] = change(X, value, pairs[name])
    return changed


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or len(getattr(value, "shape", ())) > 0
