"""Recognises the training rows of a model that was fitted elsewhere.

A model keeps sums over its training rows: the rows in each leaf, or the normal equations. Independent fresh rows
miss those sums by their sampling noise, and by more if they are shifted. A share g of the training rows has only
1 - g of that variance. So each test is the lower tail of a chi-squared statistic.
"""

from collections.abc import Iterator
from itertools import starmap

import numpy as np
from scipy import sparse
from scipy.linalg import null_space
from scipy.special import chdtr, gammaln

from riskbound._adapters.reading import Unexpected, Unfusable
from riskbound._adapters.registry import adapter_of
from riskbound._adapters.traces import Leaves, LinearTrace, StoredTrace, Trace, TreeTrace
from riskbound._kernels.equations import standardised_scores
from riskbound._kernels.threads import use_threads
from riskbound._tables.frames import count_rows, evenly_spaced, sample_of, take_rows
from riskbound._tables.rows import Chunk
from riskbound._training.dataset import Dataset
from riskbound._training.leakage import TrainingRecord
from riskbound._training.prefit import own_columns
from riskbound._training.process_state import thread_pools
from riskbound._transforms.features import Features
from riskbound._types import Floats, Indices, Model, Table

_TREE_LEVEL, _LINEAR_LEVEL, _DESIGN_LEVEL = 1e-3, 1e-6, 1e-4
"""The chance of a false alarm that each test allows."""
_TRAINING_NOISE = 0.5
"""The part of the training counts' own sampling variance that is relied on. Splits are placed by those rows."""
_EXACT, _NEARLY_EXACT = 1e-6, 1e-3
"""Dispersions that only rounding explains: on any rows, and on rows that are not a design."""
_LABEL_EXCESS = 6
"""The labels of training rows are up to this many times as dispersed as their counts."""
_LEVELLED = 6
"""One in this many components is levelled. More would be fitted to the rows' own noise."""
_ADDED_PAIRS = 8
"""Ordered pairs of rows that are taken to share every leaf, since few rows may by chance show none."""
_MOST_ROWS, _PAIRED_ROWS, _COVARIANCE_ROWS, _MOST_COLUMNS = 50_000, 300, 2000, 128


def refuse_training_rows(model: Model, data: Dataset, name: str = "the estimator") -> None:
    """Raise if the model shows that it was trained on these labelled rows. Many models cannot show it."""
    # The work is small, and each pool of threads would spin on afterwards, in the way of the others.
    with thread_pools().select(user_api="blas").limit(limits=1), use_threads(1):
        sign = _sign_of_training(model, data)
    if sign is not None:
        raise ValueError(
            f"These rows include ones that {name} was trained on: {sign}. The risk would come out far too low. "
            "Calibrate on rows that the model has never seen, or call fit, which sets rows aside. If these rows "
            "really are fresh, pass the model's predictions as arrays to assess or Calibration."
        )


def _sign_of_training(model: Model, data: Dataset) -> str | None:
    try:
        with np.errstate(all="ignore"):
            trace = _trace(model, data)
    except (AttributeError, LookupError, TypeError, ValueError, Unexpected, Unfusable):
        return None  # These are the errors of a model that cannot be read, which is no reason to refuse.
    if isinstance(trace, TreeTrace) and _fills_leaves(trace, data.X):
        return "they fill its leaves too nearly as its training rows did"
    if isinstance(trace, LinearTrace) and _solves_equations(trace, data.X):
        return "their errors solve the equations that it was fitted by"
    if isinstance(trace, StoredTrace) and _repeats_stored_rows(trace, data.X):
        return "it stores the same rows"
    return None


def _trace(model: Model, data: Dataset) -> Trace | None:
    """Of many rows, trees are shown a sample, which is enough for those that overfit much."""
    if not (adapter := adapter_of(model)).is_traceable():
        return None
    X = own_columns(model, data.X)
    if len(data) > _MOST_ROWS and not adapter.final_step().traces_all_rows():
        rows = sample_of(len(data), _MOST_ROWS, np.random.default_rng(0))
        trace = adapter.trace(take_rows(X, rows), data.y[rows])
        if trace is None or (isinstance(trace, TreeTrace) and not _may_be_whole(trace, len(data))):
            return trace
    return adapter.trace(X, data.y)


def _may_be_whole(trace: TreeTrace, rows: int) -> bool:
    """Whether so many rows could be the training set, or the table that it was cut from."""
    return bool(trace.trees) and 0.9 < rows * trace.drawn / trace.trees[0].counts.sum() < 2


def _fills_leaves(trace: TreeTrace, X: Table) -> bool:
    """The counts must be too close for chance. A design can repeat them on purpose, but not its labels."""
    trees = [tree for tree in trace.trees if np.count_nonzero(tree.counts) > 1]
    if not trees or len(trace.y) < 3:
        return False
    tree_of, shares, given = _filled_leaves(trees)
    cells = len(shares) - len(trees)
    dispersion = max(0.0, 1 + _excess_pairs(tree_of, shares, given) / cells)
    labelled, counts = trees[0].means is not None, trees[0].counts
    # Training rows on a grid have no sampling noise. Without labels to tell, only the trees' own draws count.
    noise = _TRAINING_NOISE if labelled else 1 - trace.drawn
    # Weights of unknown scale hide how many training rows there were.
    expected = 1 + (noise * len(trace.y) / counts.sum() if (counts % 1 == 0).all() else 0)
    # Counts are whole numbers, so small ones match by chance. This is a continuity correction.
    floor = float(np.mean(0.25 / np.maximum(shares * len(trace.y), 1)))

    def too_small(value: float, freedom: float) -> bool:
        return chdtr(freedom, freedom * max(value, floor) / expected) < _TREE_LEVEL

    # There are no more degrees of freedom than cells, so most fresh rows leave before the costly step.
    if not (
        too_small(dispersion, cells) and any(starmap(too_small, _count_statistics(trees, cells, dispersion)))
    ):
        return False
    if not labelled:
        return not _is_designed(X)
    of_labels = _label_dispersion(trees, trace.y)
    # Boosting fits its leaves to the noise, which lifts fresh labels well above 1. Deep trees leave them near 1.
    limit = min(0.9 if trees[0].steps is None else 1.0, _LABEL_EXCESS * dispersion)
    return of_labels < _EXACT or (of_labels < max(limit, _NEARLY_EXACT) and not _is_designed(X))


def _filled_leaves(trees: list[Leaves]) -> tuple[Indices, Floats, Indices]:
    """For each leaf that holds training rows: its tree, its share of those rows, and how many given rows reach it."""
    trained = np.concatenate([tree.counts for tree in trees])
    given = np.concatenate([np.bincount(tree.reached, minlength=len(tree.counts)) for tree in trees])
    filled = np.flatnonzero(trained > 0)
    tree_of = np.repeat(np.arange(len(trees)), [len(tree.counts) for tree in trees])[filled]
    return tree_of, trained[filled] / np.bincount(tree_of, trained[filled])[tree_of], given[filled]


def _excess_pairs(tree_of: Indices, shares: Floats, given: Indices) -> float:
    """The sum of the trees' Pearson statistics less their degrees of freedom, from pairs of rows that share a leaf.

    By the Cauchy-Schwarz inequality its mean is at least 0 for independent rows of any distribution.
    """
    rows = np.maximum(np.bincount(tree_of, given), 1)
    return float((np.bincount(tree_of, given * (given - 1) / shares) / rows - (rows - 1)).sum())


def _count_statistics(trees: list[Leaves], cells: int, dispersion: float) -> Iterator[tuple[float, float]]:
    """The dispersion with its degrees of freedom, first as it is and then with its largest components levelled.

    Trees repeat their first splits, which drown the evidence of the others.
    """
    size = len(trees[0].reached)
    centre = np.sqrt(np.concatenate([tree.counts / tree.counts.sum() for tree in trees]))
    starts = np.cumsum([0, *(len(tree.counts) for tree in trees[:-1])])
    places = (np.column_stack([tree.reached for tree in trees]) + starts).ravel()
    values = 1 / np.where(centre > 0, centre, np.inf)[places]
    scores = sparse.csr_array((values, places, np.arange(size + 1) * len(trees)), (size, len(centre)))
    rows = evenly_spaced(size, _PAIRED_ROWS)
    sample = scores[rows]
    along = sample @ centre
    products = (sample @ sample.T).toarray() - along - along[:, None] + len(trees)
    yield dispersion, min(cells, _degrees_of_freedom(products / cells))

    spectrum, vectors = (part[..., ::-1] for part in np.linalg.eigh(products))
    top = min(int(np.count_nonzero(spectrum > 1e-8 * cells)) // _LEVELLED, 2 * (len(trees) - 1))
    mix = vectors[:, :top] * np.sqrt(spectrum[:top] - spectrum[top]) / spectrum[:top]
    axes = sample.T @ mix - np.outer(centre, mix.sum(axis=0))
    removed = scores @ axes - centre @ axes
    if top and (variance := cells - (removed**2).sum() / size) > 0:
        remaining = cells * dispersion - (removed.sum(axis=0) ** 2).sum() / size
        freedom = _degrees_of_freedom((products - removed[rows] @ removed[rows].T) / variance)
        if remaining > 0:
            yield remaining / variance, min(cells, freedom)


def _degrees_of_freedom(products: Floats) -> float:
    """Satterthwaite's, from the inner products of rows that have a mean square of 1."""
    between_rows = (products**2).sum() - (np.diag(products) ** 2).sum()
    return len(products) * (len(products) - 1) / (between_rows + _ADDED_PAIRS)


def _label_dispersion(trees: list[Leaves], labels: Floats) -> float:
    """The mean over leaves of (Σ e)² / Σ e², for errors e about the leaf's mean. Fresh noise makes it 1 or more."""
    # Boosters add their steps up in float32.
    ratios, rounding = [], ((1e-5 if trees[0].steps is None else 1e-3) * labels.std()) ** 2 or 1.0
    for tree in trees:
        assert tree.means is not None
        errors = labels - tree.means[tree.reached]
        sums, squares = np.bincount(tree.reached, errors), np.bincount(tree.reached, errors**2)
        ratios.append((sums**2 / (squares + rounding))[np.bincount(tree.reached) > 0])
        if tree.steps is not None:
            labels = labels - tree.steps[tree.reached]
    return float(np.concatenate(ratios).mean())


def _solves_equations(trace: LinearTrace, X: Table) -> bool:
    """A score test of the equations that remain once the penalty, whose strength is not known, is taken out."""
    rows, columns = evenly_spaced(len(trace.errors), _COVARIANCE_ROWS), trace.columns[:_MOST_COLUMNS]
    if not len(columns):
        return False
    if sparse.issparse(trace.X):
        sample = trace.X[rows][:, columns].toarray(), np.arange(len(rows)), np.arange(len(columns))
    else:
        sample = trace.X, rows, columns
    # Standardising changes no statistic, and keeps the covariance well conditioned.
    scores, centre, scale = standardised_scores(*sample, trace.errors[rows], trace.intercept)
    total, free = trace.errors.sum(), null_space(trace.gradients[columns].T / scale)
    sums = np.append(((trace.X.T @ trace.errors)[columns] - centre * total) / scale, total)
    basis = np.zeros((len(sums), free.shape[1] + 1))
    basis[:-1, :-1], basis[-1, -1] = free, trace.intercept
    variances, axes = np.linalg.eigh(basis.T @ (scores @ scores.T) @ basis * (len(trace.errors) / len(rows)))
    kept = variances > 1e-10 * variances.max(initial=0)
    if not kept.any():
        return False
    statistic = np.sum((sums @ basis @ axes[:, kept]) ** 2 / variances[kept])
    return chdtr(kept.sum(), statistic) < _LINEAR_LEVEL and (statistic < _EXACT or not _is_designed(X))


def _repeats_stored_rows(trace: StoredTrace, X: Table) -> bool:
    labelled = trace.stored_y is not None
    if not (size := count_rows(trace.stored_X)):
        return False
    record = TrainingRecord(
        Dataset(trace.stored_X, np.zeros(size) if trace.stored_y is None else trace.stored_y)
    )
    try:
        record.fresh(Dataset(trace.X, trace.y, labelled=labelled))
    except ValueError:
        # A design repeats the training features on purpose, and labels of few values then repeat by chance.
        return (labelled and len(np.unique(trace.y)) > len(trace.y) / 2) or not _is_designed(X)
    return False


def _is_designed(X: Table) -> bool:
    """Whether the rows look chosen, not drawn: evenly spaced, too balanced, or too free of repeats for chance."""
    features = Features.learn(take_rows(X, evenly_spaced(count_rows(X), _COVARIANCE_ROWS)))
    matrix = Chunk(X).stream_one(_COVARIANCE_ROWS, features)
    pairs = len(matrix) * (len(matrix) - 1) / 2
    log_chance, repeats, spaced = 0.0, pairs, True
    for column in matrix.T:
        levels, counts = np.unique(column[np.isfinite(column)], return_counts=True)
        if len(levels) < 2:
            continue
        balanced, rows, gaps = np.ptp(counts) <= 1, counts.sum(), np.diff(levels)
        spaced &= bool(balanced and np.ptp(gaps) < 0.01 * gaps.mean())
        repeats *= (counts * (counts - 1) / 2).sum() / pairs
        if balanced and counts.min() > 1:
            log_chance += gammaln(rows + 1) - gammaln(counts + 1).sum() - rows * np.log(len(levels))
    if repeats > 1 and len(np.unique(matrix, axis=0)) == len(matrix):
        log_chance -= repeats  # Independent draws would repeat a Poisson number of rows with this mean.
    return spaced or bool(log_chance < np.log(_DESIGN_LEVEL))
