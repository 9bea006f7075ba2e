"""What the steps of a pipeline learn from their rows. A step that is not listed may learn anything."""

from sklearn import feature_selection, preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import Pipeline

from riskbound._types import LibraryModel

COLUMN_SCALERS = (
    *(preprocessing.StandardScaler, preprocessing.MinMaxScaler, preprocessing.MaxAbsScaler),
    *(preprocessing.RobustScaler, preprocessing.PowerTransformer, preprocessing.QuantileTransformer),
)
# Each learns at most a few figures of a column, which one row hardly moves. PCA is not among them, since
# on a wide table it fits its own rows much better than new ones.
_LEARN_LITTLE = (
    *(*COLUMN_SCALERS, SimpleImputer, MissingIndicator, feature_selection.VarianceThreshold),
    *(preprocessing.KBinsDiscretizer, preprocessing.Binarizer, preprocessing.Normalizer),
    *(preprocessing.PolynomialFeatures, preprocessing.SplineTransformer, preprocessing.FunctionTransformer),
)


def treats_new_rows_alike(step: LibraryModel) -> bool:
    """Whether a row looks the same to the next step, whether or not this one was fitted on it and its label."""
    kind = type(step)
    if kind is Pipeline:
        return all(treats_new_rows_alike(inner) for _, inner in step.steps)
    if kind is ColumnTransformer:
        return all(
            map(treats_new_rows_alike, [step.remainder, *(inner for _, inner, _ in step.transformers)])
        )
    if kind is preprocessing.OneHotEncoder:  # a rare category must get the columns of an unseen one
        return step.handle_unknown != "ignore" or not pools_rare_categories(step)
    if kind is preprocessing.OrdinalEncoder:  # an unseen category's code would lie apart from all the others
        return step.handle_unknown == "error"
    return step is None or kind is str or kind in _LEARN_LITTLE


def pools_rare_categories(encoder: LibraryModel) -> bool:
    return encoder.min_frequency is not None or encoder.max_categories is not None
