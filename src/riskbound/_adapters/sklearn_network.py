"""scikit-learn's multilayer perceptron."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit

from riskbound._adapters.lowering import product
from riskbound._adapters.reading import Unfusable, require_known
from riskbound._adapters.sklearn_parameters import require_known_parameters
from riskbound._adapters.stage import Stage
from riskbound._programs.symbolic import Symbolic
from riskbound._types import LibraryModel

_ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "identity": lambda sums: sums,
    "relu": lambda sums: np.maximum(sums, 0),
    "tanh": np.tanh,
    "logistic": expit,
    "exp": np.exp,
}


def lower_network(model: LibraryModel, stage: Stage) -> Symbolic:
    """In float64, whatever the type of the weights."""
    require_known_parameters([model])
    require_known([model.activation, model.out_activation_], _ACTIVATIONS, "activation")
    if model.n_outputs_ > 1:
        raise Unfusable("the model has several outputs")
    stage.inputs.origins[type(model).__name__] = None
    stage.inputs.allow_for(100 * float(np.finfo(model.coefs_[0].dtype).eps))
    layer, activations = (
        stage.numbers(),
        [model.activation] * (len(model.coefs_) - 1) + [model.out_activation_],
    )
    for weights, intercepts, activation in zip(model.coefs_, model.intercepts_, activations, strict=True):
        layer = _ACTIVATIONS[activation](product(layer, weights, intercepts))
    return layer[:, 0]
