"""What the keyword arguments of a model's `fit` mean, however they are addressed to it."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import get_config

from riskbound._adapters.base import Settings
from riskbound._adapters.registry import adapter_of
from riskbound._tables.frames import count_rows
from riskbound._types import Floats, LibraryModel

OFFSET_REMEDY = (
    "predict(X) leaves the offset out, so the predictions would be wrong. For an exposure, train on y / exposure "
    "with sample_weight=exposure. Subtract an additive offset from y. Or pass your own predictions, offset "
    "included, to assess or Calibration."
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
    adapter, changed = adapter_of(fitted), dict(fit_params)
    names = parameter_names(fitted, {key: value for key, value in fit_params.items() if value is not None})
    keys, pairs = {name: key for key, name in names.items()}, adapter.final_step().validation_parameters

    def labels(X: Any, y: Any, parameter: str) -> Any:
        if isinstance(X, tuple):
            return tuple(labels(*pair, parameter) for pair in zip(X, y, strict=True))
        return relabel(np.ravel(y), adapter.predict_validation(X, parameter))

    for key, name in names.items():
        value = fit_params[key]
        if name == "eval_set":
            sets = value if isinstance(value, list) else [value]
            if not all(isinstance(pair, tuple | list) for pair in sets):
                raise ValueError(f"The labels in {key} must be replaced by errors. Give it as (X, y) pairs.")
            changed[key] = [(X, labels(X, y, name)) for X, y in sets]
        elif name in pairs:
            changed[key] = labels(fit_params[keys[pairs[name]]], value, pairs[name])
    return changed


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or len(getattr(value, "shape", ())) > 0
