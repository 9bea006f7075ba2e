"""Looks through pipelines and target transforms to the model that does the learning."""

from typing import Any

from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline

from riskbound._types import Model


def final_step(model: Model) -> tuple[str, Model]:
    """The prefix of its parameters, and the step itself: fitted, if the model is."""
    if isinstance(model, Pipeline):
        name, inner = model.steps[-1]
    elif isinstance(model, TransformedTargetRegressor):
        name, inner = "regressor", getattr(model, "regressor_", model.regressor)
    else:
        return "", model
    prefix, step = final_step(inner)
    return f"{name}__{prefix}", step


def as_quantile_model(estimator: Model, level: float) -> Model:
    """An unfitted copy of the estimator that learns the `level` quantile."""
    prefix, step = final_step(estimator)
    settings: dict[str, dict[str, Any]] = {
        "XGBRegressor": {"objective": "reg:quantileerror", "quantile_alpha": level},
        "LGBMRegressor": {"objective": "quantile", "alpha": level},
        "GradientBoostingRegressor": {"loss": "quantile", "alpha": level},
        "HistGradientBoostingRegressor": {"loss": "quantile", "quantile": level},
        "QuantileRegressor": {"quantile": level},
    }
    for kind in type(step).__mro__:
        if kind.__name__ in settings:
            return clone(estimator).set_params(
                **{prefix + key: value for key, value in settings[kind.__name__].items()}
            )
    raise ValueError(
        f'conformity_score="quantile" cannot make a quantile model of {type(step).__name__}. Use one of '
        f'{", ".join(settings)}, pass quantile_estimators=(lower, upper), or use "normalized".'
    )
