"""scikit-learn's imputers and encoders: the steps that can read labels as well as numbers."""

import functools
import warnings
from typing import Any

import numpy as np
from sklearn.preprocessing import OneHotEncoder

from riskbound._adapters.lowering import UNSEEN_CATEGORY
from riskbound._adapters.reading import Unfusable
from riskbound._adapters.stage import ANY_MISSING, TWO_GAPS, Categories, Stage, Unread
from riskbound._programs.symbolic import Symbolic
from riskbound._tables.labels import as_label
from riskbound._tables.rows import Chunk
from riskbound._tables.sparse import is_sparse
from riskbound._tables.vectors import is_absent
from riskbound._transforms.cells import MISSING
from riskbound._types import Indices, LibraryModel

_NEW_GAP = (
    "MissingIndicator saw no missing value there in training, and refuses one. Impute or drop those rows."
)


def impute(step: LibraryModel, stage: Stage) -> list[Any]:
    if is_sparse(stage.sample):
        raise Unfusable("SimpleImputer is given a sparse matrix")
    columns, flags = [], []
    flagged = step.indicator_.features_.tolist() if step.add_indicator else []
    # Columns of text that hold nothing but gaps come as numbers.
    reads_objects = step.statistics_.dtype == object and (
        not _is_numeric(stage) or any(isinstance(fill, str) for fill in step.statistics_)
    )
    for at, (column, fill) in enumerate(
        zip(_values(step, stage, reads_objects), step.statistics_, strict=True)
    ):
        flags.append(flag := _is_missing(step, stage, at, column))
        if not step.keep_empty_features and fill != fill:
            continue
        if isinstance(column, Unread):
            gaps = _gaps(step, stage, at)
            if at in flagged and not gaps:
                raise Unfusable(TWO_GAPS)  # it filled gaps in training, so those were of the other kind
            guessed = MISSING in gaps and stage.labels(at)[MISSING] is ANY_MISSING and at not in flagged
            columns.append(
                Unread(
                    column.position, column.replaced | dict.fromkeys(gaps, fill), column.guessed or guessed
                )
            )
        elif isinstance(fill, str):
            raise Unfusable("SimpleImputer fills computed numbers with text")
        elif is_absent(step.missing_values):
            columns.append(column.fill(fill))
        else:
            columns.append(np.where(flag, column.dtype.type(fill), column))
    return columns + [flags[at].astype(float) for at in flagged]


def indicate_missing(step: LibraryModel, stage: Stage) -> list[Any]:
    columns = _values(step, stage, not _is_numeric(stage))
    flags = [_is_missing(step, stage, at, column) for at, column in enumerate(columns)]
    for at in np.setdiff1d(np.arange(len(flags)), step.features_) if step.error_on_new else ():
        flags[at].refuse(_NEW_GAP)
    return [flags[at].astype(float) for at in step.features_]


def _is_numeric(stage: Stage) -> bool:
    return Chunk(stage.sample).numbers() is not None


def _values(step: LibraryModel, stage: Stage, reads_objects: bool) -> list[Any]:
    """scikit-learn checks a matrix of numbers, and takes one of objects as it is."""
    if reads_objects:
        return list(stage.columns)
    return list(stage.floats(allow_nan=is_absent(step.missing_values)).columns())


def _is_missing(step: LibraryModel, stage: Stage, at: int, column: Any) -> Symbolic:
    if isinstance(column, Unread):
        codes = _gaps(step, stage, at)
        code = stage.inputs.read(column.position, "codes") if codes else stage.inputs.zero()
        return code.look_up(codes, np.ones(len(codes)), 0)
    if isinstance(step.missing_values, str) or step.missing_values is None:
        return stage.inputs.zero()
    return np.isnan(column) if is_absent(step.missing_values) else column == step.missing_values


def _gaps(step: LibraryModel, stage: Stage, at: int) -> list[int]:
    """The codes that the step takes as missing. None and NaN match only themselves, and pandas' NA matches both."""
    marker, column, labels = step.missing_values, stage.columns[at], stage.labels(at)
    assert isinstance(column, Unread)
    if not is_absent(marker):
        labels = {stage.inputs.code_of(column.position, marker): marker} | labels
        return [code for code, label in labels.items() if as_label(label) == as_label(marker)]
    either = marker is not None and not isinstance(marker, float | np.floating)
    return [
        code
        for code, label in labels.items()
        if label is ANY_MISSING or (is_absent(label) and (either or (label is None) == (marker is None)))
    ]


def one_hot(step: LibraryModel, stage: Stage) -> list[Symbolic]:
    indicators = []
    for at in range(len(step.categories_)):
        categories, (columns, rare) = _categories(step, stage, at), _grouped(step, at)
        unknown = rare if rare >= 0 and _takes_unknown_as_infrequent(step.handle_unknown) else -1
        dropped = -1 if step.drop_idx_ is None or step.drop_idx_[at] is None else columns[step.drop_idx_[at]]
        made = categories.indicators(columns, int(columns.max()) + 1, unknown)
        indicators += [column for place, column in enumerate(made) if place != dropped]
    return indicators


@functools.cache
def _takes_unknown_as_infrequent(setting: str) -> bool:
    """For "warn", that depends on the release, so a small encoder is asked."""
    if setting != "warn":
        return setting == "infrequent_if_exist"
    encoder = OneHotEncoder(handle_unknown=setting, min_frequency=2).fit([[0], [0], [1]])
    with warnings.catch_warnings(action="ignore"):
        return bool(encoder.transform([[2]]).sum())


def ordinal(step: LibraryModel, stage: Stage) -> list[Symbolic]:
    columns, unknown = [], step.unknown_value if step.handle_unknown == "use_encoded_value" else 0
    for at, known in enumerate(step.categories_):
        missing = known[-1] is not None and is_absent(known[-1])
        codes = np.append(_grouped(step, at, len(known) - missing)[0], [step.encoded_missing_value] * missing)
        columns.append(
            _categories(step, stage, at).values(
                codes.astype(step.dtype), np.array(unknown, step.dtype).item()
            )
        )
    return columns


def target_means(step: LibraryModel, stage: Stage) -> list[Symbolic]:
    """Whole-number labels can make the encoder take them for classes, each of which then has a column."""
    means = np.ravel(step.target_mean_)
    columns = [_categories(step, stage, at) for at in range(len(step.categories_))]
    return [
        columns[at // len(means)].values(encoding, means[at % len(means)])
        for at, encoding in enumerate(step.encodings_)
    ]


def _categories(step: LibraryModel, stage: Stage, at: int) -> Categories:
    on_unknown, known = getattr(step, "handle_unknown", "ignore"), step.categories_[at]
    if known.dtype.kind in "mM":
        raise Unfusable(f"{type(step).__name__} encodes times")
    if isinstance(step.categories, str):  # they were learned, and not given
        stage = stage.trained_on(at, known.tolist())
    categories = stage.categories(at, known.tolist(), watched=on_unknown == "warn")
    if on_unknown == "error":
        categories.values(np.zeros(len(known)), 1).refuse(UNSEEN_CATEGORY)
    return categories


def _grouped(step: LibraryModel, at: int, count: int | None = None) -> tuple[Indices, int]:
    """Each category's number once the infrequent ones are joined, and theirs, which is the last, or else −1."""
    frequent = np.ones(len(step.categories_[at]) if count is None else count, bool)
    if step._infrequent_enabled and step._infrequent_indices[at] is not None:
        frequent[step._infrequent_indices[at]] = False
    rare = -1 if frequent.all() else int(np.count_nonzero(frequent))
    return np.where(frequent, np.cumsum(frequent) - 1, rare), rare
