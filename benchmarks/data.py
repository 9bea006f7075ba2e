"""Reads the benchmark tables: a folder of `NAME.csv.gz` files whose last column is the label."""

from pathlib import Path

import pandas as pd


def load(folder, name, *, text="category", max_rows=None, seed=0):
    """Features and labels. Text columns become "category", "one-hot" numbers, or stay "text"."""
    table = pd.read_csv(Path(folder) / f"{name}.csv.gz", low_memory=False)
    if max_rows is not None and len(table) > max_rows:
        table = table.sample(max_rows, random_state=seed).reset_index(drop=True)
    X, y = table.iloc[:, :-1], table.iloc[:, -1].to_numpy(float)
    words = X.select_dtypes(exclude=["number", "bool"]).columns
    if text == "one-hot":
        return pd.get_dummies(X, columns=words).astype(float), y
    return (X.astype(dict.fromkeys(words, "category")) if text == "category" else X), y
