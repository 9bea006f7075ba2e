"""Which mixtures of a row and a background row to score, and how their scores become Shapley values."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from riskbound._types import Flags, Floats, Indices


@dataclass(frozen=True, eq=False)
class Coalitions:
    """The same for every row, so that a row's values do not depend on those explained with it.

    A coalition takes from the row the features that rank below its `step` in one of the `orders`, and the others
    from a background row, its `donor`. A row's scores are listed as: its own, each background row's, then each
    coalition's. A feature's value is the weighted sum of the scores at `joined` less those at `left`.
    """

    n_background: int
    orders: Indices
    """(features, orders): the rank of each feature."""
    order: Indices
    step: Indices
    donor: Indices
    joined: Indices
    """(features, comparisons)."""
    left: Indices
    weights: Floats

    def __len__(self) -> int:
        return len(self.donor)

    def from_row(self, span: slice) -> Flags:
        """(features, coalitions): where the row's own value is kept."""
        return self.orders[:, self.order[span]] < self.step[span]

    def values(self, scores: Floats) -> Floats:
        """Differences are taken first, so that a feature that changes nothing gets exactly zero."""
        gains = scores.take(self.joined, axis=1) - scores.take(self.left, axis=1)
        return (gains * self.weights).sum(axis=2)

    def only(self, features: list[int]) -> Self:
        """Those that some features' values need."""
        ends = 1 + self.n_background
        places = np.stack([self.joined[features], self.left[features]])
        kept = np.unique(places[places >= ends]) - ends
        joined, left = np.where(places < ends, places, ends + np.searchsorted(kept, places - ends))
        needed = {name: getattr(self, name)[kept] for name in ("order", "step", "donor")}
        return replace(self, joined=joined, left=left, **needed)


def plan(width: int, n_background: int, budget: int, rng: np.random.Generator) -> Coalitions:
    """Every coalition if the budget allows. Otherwise as many pairs of orders as it does, and at least one."""
    each = max(budget // n_background, 2 * (width - 1))
    if 2**width - 2 <= each:
        return _enumerated(width, n_background)
    return _sampled(width, n_background, each // (2 * (width - 1)), rng)


def antithetic_orders(width: int, pairs: int, rng: np.random.Generator) -> Indices:
    """(2 × pairs, features) ranks: random orders, each followed by its reverse.

    One such pair is already exact where features interact at most two at a time.
    """
    forward = rng.permuted(np.tile(np.arange(width), (pairs, 1)), axis=1)
    return np.stack([forward, width - 1 - forward], axis=1).reshape(-1, width)


def _enumerated(width: int, n_background: int) -> Coalitions:
    subsets, features = np.arange(2**width), np.arange(width)[:, None]
    absent = 1 - (subsets >> features & 1)
    places = _places(np.arange(n_background), n_background, len(subsets))
    without = np.nonzero(absent)[1].reshape(width, -1)
    joined, left = (
        places[:, chosen].swapaxes(0, 1).reshape(width, -1) for chosen in (without | 1 << features, without)
    )
    by_size = np.array([1 / (width * math.comb(width - 1, size)) for size in range(width)])
    weights = np.tile(by_size[np.bitwise_count(without[0])], n_background) / n_background
    donor, inner = np.indices((n_background, len(subsets) - 2)).reshape(2, -1)
    return Coalitions(n_background, absent, inner + 1, np.ones_like(inner), donor, joined, left, weights)


def _sampled(width: int, n_background: int, pairs: int, rng: np.random.Generator) -> Coalitions:
    """Each background row has orders of its own, which costs no more than sharing them and is far less noisy."""
    ranks = antithetic_orders(width, n_background * pairs, rng).T
    donors = np.arange(n_background).repeat(2 * pairs)
    places, walks = _places(donors, n_background, width + 1), np.arange(len(donors))
    joined, left = places[walks, ranks + 1], places[walks, ranks]
    order, inner = np.indices((len(walks), width - 1)).reshape(2, -1)
    weights = np.full(len(walks), 1 / len(walks))
    return Coalitions(n_background, ranks, order, inner + 1, donors[order], joined, left, weights)


def _places(donors: Indices, n_background: int, length: int) -> Indices:
    """Where the scores lie, for sequences of coalitions that start at a donor and end at the row itself."""
    inner = np.arange(len(donors) * (length - 2)).reshape(len(donors), length - 2)
    return np.column_stack([1 + donors, 1 + n_background + inner, np.zeros_like(donors)])
