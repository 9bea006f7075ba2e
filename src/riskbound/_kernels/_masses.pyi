from enum import IntEnum

from riskbound._types import Floats, Indices

LEVEL_SLACK: float

class Measure(IntEnum):
    LARGER_TAIL = 0
    LARGER_TAIL_AS_PRINTED = 1
    BOTH_TAILS = 2
    BELOW_UPPER_EDGE = 3

class SortedScores:
    def __init__(
        self,
        scores: Floats,
        weights: Floats,
        folds: Indices,
        fold_scores: Floats,
        fold_weights: Floats,
        starts: Indices,
        models: Indices,
        n_models: int,
    ) -> None: ...

class Masses:
    def __init__(
        self, segments: tuple[tuple[SortedScores, SortedScores, bool, float, float], ...]
    ) -> None: ...
    def ends(
        self,
        lower_centres: Floats,
        upper_centres: Floats,
        scales: Floats | None,
        weights: Floats | None,
        segments: Indices | None,
        levels: Floats,
        out: Floats,
    ) -> None: ...
    def measure(
        self,
        lower_centres: Floats,
        upper_centres: Floats,
        scales: Floats | None,
        weights: Floats | None,
        segments: Indices | None,
        lower: Floats,
        upper: Floats,
        measure: Measure,
        out: Floats,
    ) -> None: ...

class Question:
    def __init__(self, masses: Masses, weighted: bool, levels: Floats | None, measure: int = 0) -> None: ...
    @property
    def routine(self) -> object: ...
