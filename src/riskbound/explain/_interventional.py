"""Shapley values of any score, where a feature that is left out takes its value from a background row."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from riskbound._tables import assembly
from riskbound._tables.frames import count_rows, sample_of, take_rows
from riskbound._types import Floats, Table
from riskbound.explain._coalitions import Coalitions, plan

Score = Callable[[Table], Floats]
Advance = Callable[[int], object]
"""Told how many more rows are done."""

_BATCH_VALUES = 1 << 21
_MOST_CANDIDATES = 20_000


@dataclass(frozen=True, eq=False)
class Interventional:
    score: Score
    background: Table
    background_scores: Floats
    coalitions: Coalitions

    @classmethod
    def learn(
        cls, score: Score, X: Table, size: int, budget: int, rng: np.random.Generator
    ) -> "Interventional":
        """Keeps rows at even quantiles of the score. It is heavy-tailed, and a random few would stand for it badly."""
        X = take_rows(X, sample_of(count_rows(X), max(size, _MOST_CANDIDATES), rng))
        scores, size = score(X), min(size, count_rows(X))
        ranked = np.lexsort((rng.random(len(scores)), scores))
        kept = np.sort(ranked[((np.arange(size) + 0.5) * len(scores) / size).astype(int)])
        return cls(score, take_rows(X, kept), scores[kept], plan(X.shape[1], size, budget, rng))

    @property
    def base_value(self) -> float:
        return float(self.background_scores.mean())

    def values(self, X: Table, advance: Advance, features: list[int] | None = None) -> Floats:
        """(rows, features). Asking for a few features takes a fraction of the work."""
        coalitions = self.coalitions if features is None else self.coalitions.only(features)
        batch = max(1, _BATCH_VALUES // X.shape[1])
        step = max(1, batch // (len(coalitions) + coalitions.n_background))
        values = np.empty((count_rows(X), len(coalitions.joined)))
        for start in range(0, len(values), step):
            rows = take_rows(X, slice(start, start + step))
            values[start : start + step] = coalitions.values(self._scores(rows, coalitions, batch))
            advance(count_rows(rows))
        return values

    def _scores(self, X: Table, coalitions: Coalitions, batch: int) -> Floats:
        size, width = X.shape
        scores = [self.score(X), np.tile(self.background_scores, (size, 1))]
        pool, own = assembly.stack(self.background, X), coalitions.n_background + np.arange(size)
        for start in range(0, len(coalitions), batch):
            span = slice(start, start + batch)
            sources = np.where(coalitions.from_row(span)[:, None], own[:, None], coalitions.donor[span])
            scores.append(self.score(assembly.gather(pool, sources.reshape(width, -1))).reshape(size, -1))
        return np.column_stack(scores)
