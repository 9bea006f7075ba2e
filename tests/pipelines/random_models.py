"""Seeded random tables, and random pipelines of every step and model that can be fused."""

import numpy as np
import pandas as pd
import polars as pl
from lightgbm import LGBMRegressor
from sklearn import preprocessing as steps
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_selector
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    BaggingRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
    StackingRegressor,
    VotingRegressor,
)
from sklearn.feature_selection import SelectFromModel, SelectKBest, VarianceThreshold, f_regression
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import PoissonRegressor, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

TOWNS = ["north", "south", "east", "Zürich", "a name of more than sixteen bytes", "", "rare", "rarer"]
NUMBERS, LABELS = ["area", "rooms", "age", "debt"], ["town", "kind", "zone"]


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def draw_table(rng, size, single=False):
    """Positive, whole, gap-ridden and signed numbers; text with gaps, text without, and whole-number labels."""
    table = pd.DataFrame(
        {
            "area": rng.lognormal(size=size).round(1) + 0.1,
            "town": rng.choice(TOWNS, size, p=[0.3, 0.2, 0.15, 0.15, 0.1, 0.07, 0.02, 0.01]),
            "rooms": rng.integers(1, 7, size),
            "age": np.where(rng.random(size) < 0.15, np.nan, rng.uniform(1, 90, size)),
            "kind": rng.choice(["flat", "house"], size),
            "debt": rng.normal(size=size).round(2) * 100,
            "zone": rng.choice([3, 10, 11, 40], size, p=[0.5, 0.3, 0.17, 0.03]),
            "note": "unused",
        }
    )
    table["town"] = table["town"].mask(rng.random(size) < 0.1)
    signal = np.log1p(table["area"]) + table["rooms"] / 5 + (table["town"] == "east") + table["zone"] / 40
    y = np.exp(
        (signal + table["age"].isna() + table["debt"] / 300 + rng.normal(size=size) / 4) / 2
    ).to_numpy()
    return table.astype(dict.fromkeys(NUMBERS, np.float32)) if single else table, y


def as_kind(table, kind):
    if kind == "polars":
        return pl.from_pandas(table)
    return table.astype(dict.fromkeys(["town", "kind"], kind))


def scaler(rng):
    flag, other = (bool(value) for value in rng.integers(2, size=2))
    return pick(
        rng,
        steps.StandardScaler(with_mean=flag, with_std=other),
        steps.MinMaxScaler((-1, 2), clip=flag),
        steps.MaxAbsScaler(),
        steps.RobustScaler(with_centering=flag, with_scaling=other),
        steps.PowerTransformer(standardize=flag),
        steps.QuantileTransformer(n_quantiles=25, output_distribution="normal" if flag else "uniform"),
    )


def numeric_branches(rng, sparse, single):
    imputer = SimpleImputer(
        strategy=pick(rng, "mean", "median", "most_frequent", "constant"), add_indicator=bool(rng.integers(2))
    )
    bins = steps.KBinsDiscretizer(
        4,
        encode=pick(rng, "ordinal", "onehot" if sparse else "onehot-dense"),
        strategy=pick(rng, "uniform", "quantile"),
    )
    last = pick(
        rng,
        "passthrough",
        bins,
        steps.PolynomialFeatures(pick(rng, 2, (2, 3)), interaction_only=bool(rng.integers(2))),
        bins if single else PCA(2, whiten=bool(rng.integers(2))),  # in float32 its last bits move trees
        SelectKBest(f_regression, k=2),
        FeatureUnion([("bins", bins), ("same", "passthrough")], transformer_weights={"same": 0.3}),
    )
    positive = pick(
        rng,
        steps.FunctionTransformer(pick(rng, np.log, np.log1p, np.sqrt), feature_names_out="one-to-one"),
        steps.PowerTransformer("box-cox"),
        make_pipeline(steps.FunctionTransformer(np.log1p, feature_names_out="one-to-one"), scaler(rng)),
        "passthrough",
    )
    columns = pick(rng, NUMBERS, make_column_selector("area|rooms|age|debt"))
    first = pick(rng, [imputer, scaler(rng)], [scaler(rng), imputer])
    return [
        ("numbers", make_pipeline(*first, last), columns),
        ("positive", positive, ["area", "rooms"]),
        ("gaps", pick(rng, "drop", MissingIndicator(error_on_new=bool(rng.integers(2)))), ["age", "debt"]),
    ]


def encoder(rng, sparse):
    rare = pick(rng, {}, {"min_frequency": 15}, {"max_categories": 3})
    unknown = pick(rng, "error", "ignore", "infrequent_if_exist", "warn")
    one_hot = steps.OneHotEncoder(
        drop=pick(rng, None, "first", "if_binary"), handle_unknown=unknown, sparse_output=sparse, **rare
    )
    lenient = pick(rng, {}, {"handle_unknown": "use_encoded_value", "unknown_value": -1})
    ordinal = steps.OrdinalEncoder(encoded_missing_value=-2, **lenient, **rare)
    return pick(
        rng,
        one_hot,
        make_pipeline(one_hot, steps.StandardScaler(with_mean=not sparse)),
        ordinal,
        make_pipeline(ordinal, scaler(rng)),
        steps.TargetEncoder(target_type="continuous"),
    )


def preprocessor(rng, kind, single):
    output = pick(rng, "default", "default", "polars" if kind == "polars" else "pandas")
    sparse = output == "default" and bool(rng.integers(2))
    missing = None if kind == "polars" else np.nan
    imputer = pick(
        rng, "passthrough", SimpleImputer(missing_values=missing, strategy="constant", fill_value="none")
    )
    if kind != "polars":
        imputer = pick(rng, imputer, SimpleImputer(strategy="most_frequent"))
    text = ("text", make_pipeline(imputer, encoder(rng, sparse)), ["town", "kind"])
    inner = ColumnTransformer([text, ("zone", encoder(rng, sparse), ["zone"])])
    branches = numeric_branches(rng, sparse, single) + pick(
        rng, [("labels", inner, LABELS)], [text, ("note", "drop", ["note"])]
    )
    if kind == "polars":  # scikit-learn's selector takes pandas frames only
        branches[0] = (*branches[0][:2], NUMBERS)
    return ColumnTransformer(
        branches,
        remainder="drop" if len(branches) == 4 else pick(rng, "passthrough", scaler(rng)),
        sparse_threshold=pick(rng, 0.3, 1.0),
        transformer_weights=pick(rng, None, {"numbers": 0.7}),
    ).set_output(transform=output)


def regressor(rng, nested=False):
    plain = [
        Ridge(),
        XGBRegressor(n_estimators=8, max_depth=4, n_jobs=1),
        LGBMRegressor(n_estimators=8, min_child_samples=3, verbose=-1, n_jobs=1),
        RandomForestRegressor(3, random_state=0),
        MLPRegressor(hidden_layer_sizes=(5, 3), activation=pick(rng, "relu", "tanh", "logistic"), max_iter=3),
    ]
    if nested or rng.random() < 0.7:
        return pick(rng, *plain)
    pair = [("first", regressor(rng, True)), ("second", regressor(rng, True))]
    return pick(
        rng,
        VotingRegressor(pair, weights=pick(rng, None, [0.3, 2])),
        StackingRegressor(pair, Ridge(), cv=2, passthrough=bool(rng.integers(2))),
        BaggingRegressor(
            pick(rng, Ridge(), DecisionTreeRegressor(max_depth=5)), 3, max_features=0.7, random_state=0
        ),
        GridSearchCV(Ridge(), {"alpha": [0.1, 10]}, cv=2),
    )


def draw_model(rng, kind, single):
    first, final = preprocessor(rng, kind, single), regressor(rng)
    middle = pick(rng, None, None, VarianceThreshold(0.05), SelectFromModel(Ridge()), steps.MaxAbsScaler())
    if first.sparse_threshold < 1 and rng.random() < 0.2:
        first.sparse_threshold = 0
        final = pick(
            rng, HistGradientBoostingRegressor(max_iter=8, min_samples_leaf=3), PoissonRegressor(max_iter=5)
        )
    if isinstance(final, HistGradientBoostingRegressor):
        # Its thresholds can be training values, where scikit-learn's own result after PCA varies with the batch.
        first.set_params(**{name: "passthrough" for name in first.get_params() if name.endswith("__pca")})
    model = make_pipeline(first, middle or "passthrough", final)
    if rng.random() < 0.6 or isinstance(final, PoissonRegressor):
        return model
    functions = pick(rng, (np.log, np.exp), (np.log1p, np.expm1), (np.sqrt, np.square))
    return pick(
        rng,
        TransformedTargetRegressor(model, func=functions[0], inverse_func=functions[1]),
        TransformedTargetRegressor(model, transformer=scaler(rng), check_inverse=False),
        TransformedTargetRegressor(model, transformer=steps.PowerTransformer("box-cox")),
    )
