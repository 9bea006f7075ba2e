"""How far a gate's uncertainty lies below its threshold."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskbound._compiled import CompiledModel
from riskbound._estimators.selective import SelectiveRegressor
from riskbound._kernels.threads import use_threads
from riskbound._selective.gate import Gate
from riskbound._tables.rows import Chunk
from riskbound._tables.schema import Schema
from riskbound._types import Floats, Table
from riskbound._validation import refuse


@dataclass(frozen=True, eq=False)
class Margin:
    """Zero or more exactly where a row is accepted. Later changes to the user's gate do not reach it."""

    schema: Schema
    gate: Gate
    n_jobs: int | None

    @classmethod
    def of(cls, gate: Any) -> "Margin":
        compiled = gate.compile() if isinstance(gate, SelectiveRegressor) else gate
        if not (isinstance(compiled, CompiledModel) and isinstance(compiled.outputs, Gate)):
            raise ValueError(
                f"This {type(gate).__name__} is not a gate. Give a fitted SelectiveRegressor, or its compile()."
            )
        threshold = compiled.outputs.threshold
        if math.isinf(threshold):
            raise ValueError(
                f"The gate's threshold is {threshold}, so it accepts {'every' if threshold > 0 else 'no'} row "
                "whatever its features, and there is no margin to explain. To see what drives its uncertainty, "
                "call gate.set_params(coverage=0.5, max_risk=None) first; that trains nothing."
            )
        return cls(compiled.schema, compiled.outputs, compiled.n_jobs)

    def match(self, X: Table) -> Table:
        X = self.schema.match(X, "the gate").table
        if len(getattr(X, "shape", ())) != 2:
            raise ValueError(
                "X has no columns to share an explanation among. Give the gate a table: (rows, features)."
            )
        return X

    def __call__(self, X: Table) -> Floats:
        with use_threads(self.n_jobs):
            uncertainty = Chunk(X).stream_one(self.gate.chunk_rows, lambda rows: self.gate.score(rows)[1])
        remedy = "It cannot be shared among features. Look for extreme values in X and in the background."
        refuse(~np.isfinite(uncertainty), "The gate's uncertainty", "infinite or missing", remedy)
        return self.gate.threshold - uncertainty
