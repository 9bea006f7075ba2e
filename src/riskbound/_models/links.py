"""From a model's raw output to the scale of the labels."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from riskbound._format.parts import Part
from riskbound._kernels.trees import LinkName
from riskbound._types import Floats

_INVERSES: dict[LinkName, Callable[[Floats], Floats]] = {
    "exp": np.exp,
    "logistic": expit,
    "signed_square": lambda raw: raw * np.abs(raw),
}


class Link(Part):
    name: LinkName = "identity"
    single: bool = False
    """Whether the library rounds the result to float32."""

    def __call__(self, raw: Floats) -> Floats:
        if self.name == "identity":
            return raw
        with np.errstate(over="ignore"):  # an infinite prediction is refused later, with its row
            linked = _INVERSES[self.name](raw)
            return linked.astype(np.float32).astype(np.float64) if self.single else linked
