"""Which of a table's columns a pipeline shows to its last step. A step that is not listed may hide anything."""

from typing import TypeAlias

import numpy as np
from sklearn import feature_selection, preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

from riskbound._adapters.sklearn_steps import COLUMN_SCALERS, pools_rare_categories
from riskbound._tables.vectors import is_absent
from riskbound._types import Flags, LibraryModel

Columns: TypeAlias = Flags | bool
"""A flag for each column, or one for all of them."""


_SELECTORS = (
    *(feature_selection.VarianceThreshold, feature_selection.SelectKBest, feature_selection.SelectPercentile),
    *(feature_selection.SelectFromModel, feature_selection.RFE, feature_selection.RFECV),
)


_ONE_TO_ONE_FUNCTIONS = (None, np.log, np.log1p, np.sqrt, np.exp, np.expm1)


def columns_shown(model: LibraryModel) -> Columns:
    """The columns that reach a fitted model's last step with nothing of them hidden."""
    if type(model) is not Pipeline:
        return True
    *steps, last = (step for _, step in model.steps)
    return _through(steps, columns_shown(last))


def _through(steps: list[LibraryModel], shown: Columns) -> Columns:
    for step in reversed(steps):
        shown = _inputs_shown(step, shown)
    return shown


def _inputs_shown(step: LibraryModel, outputs: Columns) -> Columns:
    """The inputs that can be told from those of the step's outputs that are shown."""
    kind = type(step)
    if not np.any(outputs):
        return False
    if step is None or kind is str:
        return step != "drop" and outputs
    if kind is Pipeline:
        return _through([inner for _, inner in step.steps], outputs)
    if kind is ColumnTransformer:
        return _shown_by_any_branch(step, outputs)
    if kind in _SELECTORS:
        shown = np.zeros(len(support := step.get_support()), bool)
        shown[support] = outputs
        return shown
    if not _keeps_values(step):
        return False
    if np.all(outputs):
        return True
    return _keeps_positions(step) and outputs


def _shown_by_any_branch(step: LibraryModel, outputs: Columns) -> Flags:
    shown = np.zeros(step.n_features_in_, bool)
    for name, branch, _ in step.transformers_:
        inputs, place = step._transformer_to_input_indices[name], step.output_indices_[name]
        if place.stop > place.start and name not in (step.transformer_weights or ()):
            shown[inputs] |= _inputs_shown(branch, outputs if isinstance(outputs, bool) else outputs[place])
    return shown


def _keeps_values(step: LibraryModel) -> bool:
    """Whether the step only recodes its columns, so that the model can read them."""
    kind = type(step)
    if kind is SimpleImputer:  # a marker such as −999 is a value that the user hides
        return is_absent(step.missing_values)
    if kind in (preprocessing.OneHotEncoder, preprocessing.OrdinalEncoder):
        all_listed = isinstance(step.categories, str) or step.handle_unknown == "error"
        return all_listed and not pools_rare_categories(step)
    if kind is preprocessing.TargetEncoder:
        return isinstance(step.categories, str)
    if kind is preprocessing.FunctionTransformer:
        return step.func in _ONE_TO_ONE_FUNCTIONS and not step.kw_args
    if kind is preprocessing.PolynomialFeatures:
        return step.n_features_in_ == np.count_nonzero(step.powers_.sum(axis=1) == 1)
    return kind in COLUMN_SCALERS


def _keeps_positions(step: LibraryModel) -> bool:
    if type(step) is SimpleImputer:  # it drops empty columns, and may add indicators
        return not step.add_indicator and len(step.get_feature_names_out()) == step.n_features_in_
    return type(step) in (*COLUMN_SCALERS, preprocessing.FunctionTransformer, preprocessing.OrdinalEncoder)
