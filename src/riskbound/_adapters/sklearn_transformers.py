"""Lowers a fitted scikit-learn transformer, and those inside it, to the steps of a program."""

import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from riskbound._adapters.lowering import product
from riskbound._adapters.reading import Unfusable
from riskbound._adapters.sklearn_encoders import impute, indicate_missing, one_hot, ordinal, target_means
from riskbound._adapters.sklearn_parameters import require_known_parameters
from riskbound._adapters.sklearn_scalers import SCALERS
from riskbound._adapters.stage import Categories, Stage, Unread, type_name
from riskbound._models.routines import require_finite_inputs
from riskbound._programs.symbolic import Symbolic
from riskbound._tables.frames import column_names
from riskbound._tables.rows import Chunk
from riskbound._tables.sparse import is_sparse
from riskbound._types import LibraryModel

_MOST_PRODUCTS = 50_000  # of PolynomialFeatures
_FUNCTIONS = (np.log, np.log1p, np.sqrt, np.exp, np.expm1, np.square)
_SHORT_INTEGERS = frozenset({"int8", "int16", "int32", "uint8", "uint16", "uint32"})
_SELECTORS = (
    *("VarianceThreshold", "SelectKBest", "SelectPercentile", "SelectFpr", "SelectFdr", "SelectFwe"),
    *("GenericUnivariateSelect", "SelectFromModel", "RFE", "RFECV", "SequentialFeatureSelector"),
)


def lower_step(step: LibraryModel, stage: Stage) -> Stage:
    if step is None or isinstance(step, str):  # "passthrough"
        return stage
    kind = _kind(step)
    if kind == "FrozenEstimator":
        return lower_step(step.estimator, stage)
    if kind == "Pipeline":
        return lower_steps((each for _, each in step.steps), stage)
    names, given = getattr(step, "feature_names_in_", None), column_names(stage.sample)
    if names is not None and given is not None and tuple(names) != given:
        raise Unfusable("the Pipeline's steps give other columns for other rows")
    if id(step) not in stage.following:
        stage.following[id(step)] = stage.after(step.transform, _STEPS[kind](step, stage))
    return stage.following[id(step)]


def lower_steps(steps: Iterable[LibraryModel], stage: Stage) -> Stage:
    return reduce(lambda before, step: lower_step(step, before), steps, stage)


def lower_inverse(step: LibraryModel, matrix: Any) -> Any:
    """`inverse_transform`, for the steps that transform labels."""
    if step is None or isinstance(step, str):
        return matrix
    kind = _kind(step)
    if kind == "Pipeline":
        return reduce(lambda values, named: lower_inverse(named[1], values), reversed(step.steps), matrix)
    if kind == "FunctionTransformer":
        return _function(step.inverse_func, step.inv_kw_args)(matrix)
    if kind not in SCALERS:
        raise Unfusable(f"the inverse of {kind} has no reader")
    return SCALERS[kind].inverse(step, matrix.copy())


def _kind(step: LibraryModel) -> str:
    """A subclass, or a method that was replaced on the instance, may compute anything."""
    kind = type(step).__name__
    listed = kind in _STEPS or kind in ("Pipeline", "FrozenEstimator")
    if not (listed and type(step).__module__.startswith("sklearn.")) or "transform" in vars(step):
        raise Unfusable(f"no reader knows the step {kind}")
    require_known_parameters([step])
    return kind


def _branches(step: LibraryModel, branches: Iterable[tuple[str, LibraryModel, Stage]]) -> list[Any]:
    columns: list[Any] = []
    for name, transformer, stage in branches:
        if stage.columns and not (isinstance(transformer, str) and transformer == "drop"):
            made, weight = lower_step(transformer, stage), (step.transformer_weights or {}).get(name)
            columns += made.columns if weight is None else [column * weight for column in _typed(made)]
    return columns


def _by_columns(step: LibraryModel, stage: Stage) -> list[Any]:
    chosen = step._transformer_to_input_indices
    return _branches(step, ((name, each, stage.select(chosen[name])) for name, each, _ in step.transformers_))


def _union(step: LibraryModel, stage: Stage) -> list[Any]:
    return _branches(step, ((name, each, stage) for name, each in step.transformer_list))


def _typed(stage: Stage) -> list[Symbolic]:
    """The columns as numbers, each in float32 if the sample has it so."""
    dtypes = list(map(type_name, Chunk(stage.sample).dtypes()))
    if "float16" in dtypes:
        raise Unfusable("a step computes in float16")
    return [
        stage.number(at).astype(np.float32 if dtype == "float32" else float)
        for at, dtype in enumerate(dtypes)
    ]


def _function(function: Any, arguments: Any) -> Callable[[Any], Any]:
    if function is None:
        return lambda values: values
    if arguments or not any(function is known for known in _FUNCTIONS):
        raise Unfusable(f"FunctionTransformer calls {getattr(function, '__name__', 'a function')}")
    return function


def _apply_function(step: LibraryModel, stage: Stage) -> Sequence[Any]:
    function = _function(step.func, step.kw_args)
    if step.validate:
        stage.floats(allow_nan=False)
    if step.func is None:
        return stage.columns
    results = stage.after(step.transform, stage.columns)
    if _SHORT_INTEGERS.intersection(map(type_name, Chunk(results.sample).dtypes())):
        raise Unfusable("FunctionTransformer squares short integers, which can overflow")
    return list(map(function, _typed(results)))


def _scale(step: LibraryModel, stage: Stage) -> list[Symbolic]:
    scaler = SCALERS[type(step).__name__]
    if (function := scaler.of_sparse if is_sparse(stage.sample) else scaler.forward) is None:
        raise Unfusable(f"{type(step).__name__} is given a sparse matrix")
    return list(function(step, stage.floats(allow_nan=True)).columns())


def _bin(step: LibraryModel, stage: Stage) -> list[Symbolic]:
    matrix, columns = stage.floats(allow_nan=False), []
    for column, edges in zip(
        matrix.astype(step.dtype or matrix.dtype).columns(), step.bin_edges_, strict=True
    ):
        number, bins = column.rank(edges[1:-1]), np.arange(len(edges) - 1)
        columns += (
            [number]
            if step.encode == "ordinal"
            else Categories(number, bins, bins).indicators(bins, len(bins))
        )
    return columns


def _multiply(step: LibraryModel, stage: Stage) -> list[Any]:
    if step.n_output_features_ > _MOST_PRODUCTS:
        raise Unfusable(f"PolynomialFeatures gives over {_MOST_PRODUCTS:,} columns")
    matrix, products = stage.floats(allow_nan=False), [stage.inputs.zero() + 1] * step.include_bias
    choose = itertools.combinations if step.interaction_only else itertools.combinations_with_replacement
    lowest, highest = np.append(1, step.degree)[-2:].tolist()
    for degree in range(max(lowest, 1), highest + 1):
        factors = np.array(list(choose(range(matrix.shape[1]), degree)), np.intp).reshape(-1, degree)
        products += reduce(operator.mul, (matrix[:, places] for places in factors.T[::-1])).columns()
    return products


def _project(step: LibraryModel, stage: Stage) -> list[Symbolic]:
    stage.inputs.has_products, matrix, axes = True, stage.floats(allow_nan=False), step.components_.T
    stage.inputs.allow_for(100 * float(np.finfo(axes.dtype).eps))
    projected = product(matrix, axes, -(step.mean_ @ axes)).astype(np.result_type(matrix.dtype, axes.dtype))
    if step.whiten:
        spread = np.sqrt(step.explained_variance_)
        projected /= spread.clip(np.finfo(spread.dtype).eps)
    return list(projected.columns())


def _select(step: LibraryModel, stage: Stage) -> list[Symbolic | Unread]:
    """A selector checks all its columns, unless it allows NaN or hands a pandas frame on."""
    kept = [stage.columns[at] for at in step.get_support(indices=True)]
    hands_on = all(hasattr(each.sample, "iloc") for each in (stage, stage.after(step.transform, kept)))
    if not (hands_on or step.__sklearn_tags__().input_tags.allow_nan):
        require_finite_inputs(stage.numbers())  # type: ignore[arg-type]
    return kept


_STEPS: dict[str, Callable[[LibraryModel, Stage], Sequence[Any]]] = {
    "ColumnTransformer": _by_columns,
    "FeatureUnion": _union,
    "FunctionTransformer": _apply_function,
    "SimpleImputer": impute,
    "MissingIndicator": indicate_missing,
    "OneHotEncoder": one_hot,
    "OrdinalEncoder": ordinal,
    "TargetEncoder": target_means,
    "KBinsDiscretizer": _bin,
    "PolynomialFeatures": _multiply,
    "PCA": _project,
    **dict.fromkeys(SCALERS, _scale),
    **dict.fromkeys(_SELECTORS, _select),
}
