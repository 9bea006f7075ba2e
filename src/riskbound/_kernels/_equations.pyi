import numpy as np

from riskbound._types import Floats, Indices

def standardised_scores(
    X: np.ndarray,
    rows: Indices,
    columns: Indices,
    errors: Floats,
    centred: bool,
    scores: Floats,
    centres: Floats,
    scales: Floats,
) -> None: ...
