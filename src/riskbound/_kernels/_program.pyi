from collections.abc import Sequence
from typing import Any

import numpy as np

from riskbound._types import Floats

class Machine:
    def __init__(
        self,
        steps: np.ndarray,
        arguments: np.ndarray,
        outputs: np.ndarray,
        registers: int,
        constants: np.ndarray,
        tables: np.ndarray,
        routines: Sequence[Any],
        functions: Sequence[tuple[np.ufunc, str]],
        inputs: int,
    ) -> None: ...
    @property
    def routine(self) -> object: ...
    def run(self, columns: list[Any], rows: int) -> tuple[Floats, tuple[int, int] | None]: ...

def shape_of(owner: Any) -> tuple[int, int]: ...
def assign_registers(
    steps: np.ndarray,
    arguments: np.ndarray,
    outputs: np.ndarray,
    arities: np.ndarray,
    results: np.ndarray,
    constants: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]: ...
