"""Reruns section 4.4 of "Model Agnostic Explainable Selective Regression via Uncertainty Estimation".

python -m benchmarks.papers.explanations --data DIR [--parts table1 figure5 tableA2 planted]
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBClassifier, XGBRegressor

import riskbound as rb
from benchmarks.data import load
from riskbound.explain import PoorAuditWarning

SEEDS = range(5)
QUALITY = {"Po": 1, "Fa": 2, "TA": 3, "Gd": 4, "Ex": 5}
TABLE_1 = {
    "GrLivArea": 5.38,
    "OverallQual": 3.83,
    "CentralAir": 2.32,
    "KitchenAbvGr": 1.75,
    "BsmtQual": 0.76,
    "KitchenQual": 0.66,
    "GarageCars": 0.463,
    "Random": 0.175,
}
REGRESSORS = {
    "DecisionTree": DecisionTreeRegressor(),
    "XGBoost": XGBRegressor(),
    "LinearRegression": LinearRegression(),
    "RandomForest": RandomForestRegressor(),
    "LightGBM": LGBMRegressor(verbose=-1),
}
TABLE_A2 = {  # for the first four regressors
    DecisionTreeClassifier: (0.872, 0.892, 0.654, 0.872),
    XGBClassifier: (0.888, 0.902, 0.671, 0.896),
    KNeighborsClassifier: (0.868, 0.891, 0.694, 0.917),
    LogisticRegression: (0.897, 0.935, 0.609, 0.884),
    MLPClassifier: (0.903, 0.876, 0.673, 0.889),
    RandomForestClassifier: (0.860, 0.910, 0.681, 0.884),
}


def houses(folder, regressor, seed):
    """A gate fitted on half of the houses, and a quarter each for validation and test."""
    X, y = load(folder, "house_prices", text="text")
    rng = np.random.default_rng(seed)
    X = X.assign(
        CentralAir=X.CentralAir == "Y",
        BsmtQual=X.BsmtQual.map(QUALITY).fillna(0),
        KitchenQual=X.KitchenQual.map(QUALITY),
        Random=rng.normal(size=len(X)),
    )[list(TABLE_1)].astype(float)
    X = (X - X.mean()) / X.std()
    training, calibration, validation, test = np.split(rng.permutation(len(X)), 4)
    gate = rb.SelectiveRegressor(regressor, uncertainty="doubt_var", calibration_size=0, random_state=seed)
    gate.fit(X.iloc[training], y[training]).calibrate(X.iloc[calibration])
    return gate, X.iloc[validation], X.iloc[test]


def explainer(gate, background, seed, **options):
    return rb.RejectionExplainer(gate, random_state=seed, verbose=False, **options).fit(background)


def table_1(arguments):
    records = []
    for seed in SEEDS:
        gate, validation, test = houses(arguments.data, XGBRegressor(), seed)
        audit, direct = (
            explainer(gate, validation, seed, method=method, n_evaluations=1400).shift_impact(test)
            for method in ("audit", "direct")
        )
        print(
            f"Split {seed}, audit: {', '.join(audit.features)}\nSplit {seed}, direct: {', '.join(direct.features)}"
        )
        figures = {
            "Distance": audit.distance,
            "Auditor expects": audit.auditor_rejected,
            "Gate rejects": audit.rejected,
            "Direct distance / threshold": pd.Series(direct.distance / gate.threshold_, direct.features),
        }
        records.append(pd.DataFrame(figures, audit.features))
    table = pd.concat(records).groupby(level=0).agg(mean_and_deviation)
    print(pd.concat([pd.Series(TABLE_1, name="Paper"), table], axis=1).to_string())


def figure_5(arguments):
    records = []
    for seed in SEEDS:
        gate, validation, test = houses(arguments.data, XGBRegressor(), seed)
        shift = explainer(gate, validation, seed, method="audit").explain_shift(test, ["GrLivArea", "Random"])
        change = pd.Series((shift.after.values - shift.before.values).mean(axis=0), shift.names)
        records.append({**change.add_prefix("Mean change in value of "), "Gate rejects": shift.rejected})
        if seed == 0:
            arguments.output.mkdir(parents=True, exist_ok=True)
            rb.plots.before_and_after(shift).figure.savefig(arguments.output / "shifted-houses.png")
    print(pd.DataFrame(records).agg(mean_and_deviation).to_string())


def table_a2(arguments):
    table = {}
    for column, name in enumerate(list(REGRESSORS)[:4]):
        splits = [houses(arguments.data, REGRESSORS[name], seed) for seed in SEEDS]
        for auditor, printed in TABLE_A2.items():
            aucs = [
                explainer(gate, validation, seed, method="audit", auditor=auditor()).audit_auc(test)
                for seed, (gate, validation, test) in zip(SEEDS, splits, strict=True)
            ]
            table.setdefault(name, {})[auditor.__name__] = (
                f"{mean_and_deviation(aucs)} ({printed[column]:.3f})"
            )
    print(pd.DataFrame(table).to_string())


def planted_noise(size, rng):
    """Friedman's first problem, with label noise that grows along feature 0. Feature 6 plays no part."""
    X = rng.random((size, 7))
    signal = 10 * np.sin(np.pi * X[:, 1] * X[:, 2]) + 20 * (X[:, 3] - 0.5) ** 2 + 10 * X[:, 4] + 5 * X[:, 5]
    return X, signal + 15 * X[:, 0] ** 2 * rng.normal(size=size)


def planted(arguments):
    """Not in the paper: where the cause of the errors is known, do the explanations find it?"""
    for name in arguments.regressors:
        shares = []
        for seed in SEEDS:
            rng = np.random.default_rng(seed)
            gate = rb.SelectiveRegressor(
                REGRESSORS[name], uncertainty=arguments.uncertainty, random_state=seed
            )
            gate.fit(*planted_noise(800, rng))
            background, rows = planted_noise(50, rng)[0], planted_noise(100, rng)[0]
            values = explainer(gate, background, seed, n_evaluations=600).explain(rows).values
            shares.append(np.abs(values).sum(axis=0) / np.abs(values).sum())
        shares = pd.DataFrame(shares)
        ranks = shares.rank(axis=1, ascending=False).astype(int)
        print(
            f"{name}: of 7, the noisy feature ranks {ranks[0].tolist()} and the inert one {ranks[6].tolist()}"
        )
        print("  Mean shares:", *(f"{share:.1%}" for share in shares.mean()))


def mean_and_deviation(figures):
    return f"{np.mean(figures):.2f} ± {np.std(figures, ddof=1):.2f}"


def main():
    parts = {"table1": table_1, "figure5": figure_5, "tableA2": table_a2, "planted": planted}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--output", type=Path, default=Path("results"))
    parser.add_argument(
        "--regressors", nargs="+", choices=REGRESSORS, default=list(REGRESSORS), help="for planted"
    )
    parser.add_argument("--uncertainty", default="doubt_var", help="for planted")
    arguments = parser.parse_args()
    for category in (PoorAuditWarning, ConvergenceWarning):  # the tables show both for what they are
        warnings.simplefilter("ignore", category)
    for part in arguments.parts:
        print(f"\n{part}")
        parts[part](arguments)


if __name__ == "__main__":
    main()
