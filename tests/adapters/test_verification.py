"""Readers are sabotaged in ways that real rows would hardly show, and the check must notice."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lightgbm import Booster, LGBMRegressor
from numpy.testing import assert_array_equal
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

from riskbound._adapters import reading, sklearn_parameters, sklearn_trees, xgboost_trees
from riskbound._adapters.fuse import fuse
from riskbound._adapters.reading import Unexpected
from riskbound._adapters.samples import REAL_ROWS
from riskbound._adapters.verification import verify
from riskbound._kernels.trees import BY_CATEGORY, MISSING_LEFT
from riskbound._tables.frames import evenly_spaced, take_rows
from riskbound._transforms.encoding import Encoding

BOOSTERS = {
    "xgboost": lambda: XGBRegressor(n_estimators=1, n_jobs=1, enable_categorical=True),
    "lightgbm": lambda: LGBMRegressor(
        n_estimators=1, n_jobs=1, verbose=-1, min_child_samples=2, max_cat_to_onehot=64
    ),
    "histogram": lambda: HistGradientBoostingRegressor(max_iter=1, min_samples_leaf=2),
}


@pytest.fixture
def table(rng):
    """None of the real rows that the check samples has the rare town, or a missing value."""
    X = pd.DataFrame(rng.normal(size=(4000, 5)), columns=list("abcde"))
    town = rng.choice([f"t{code:02}" for code in range(30)], len(X)).astype(object)
    town[X.index.difference(take_rows(X, evenly_spaced(len(X), REAL_ROWS)).index)[::200]] = "zz"
    town[1:4] = "u"  # LightGBM gives the rarest category no bin
    return X.assign(town=pd.Categorical(town)), X.sum(axis=1) - 100 * (town == "zz")


def assert_caught(members, model, X):
    rows = take_rows(X, evenly_spaced(len(X), REAL_ROWS))
    assert_array_equal(members.predict(rows)[:, 0], model.predict(rows))
    with pytest.raises(Unexpected, match="disagreed"):
        verify(members, [model.predict], rows)


def assert_falls_back(model, X, reason):
    with pytest.warns(RuntimeWarning, match=f"could not be fused.*{reason}"):
        members = fuse([model], X)
    assert members.path.startswith("native")
    assert_array_equal(members.predict(X)[:, 0], model.predict(X))


@pytest.mark.parametrize("name", BOOSTERS)
def test_a_rare_label_on_the_wrong_side_of_one_split(name, table):
    X, y = table
    model = BOOSTERS[name]().fit(X, y)
    members = fuse([model], X)
    trees, code = members.trees, members.input_rules.encoding.categories[5].index("zz")
    assert trees.rule[0] >= BY_CATEGORY
    words = trees.set_words.copy()
    words[trees.set_starts[int(trees.value[0])]] ^= 1 << code
    assert_caught(replace(members, trees=replace(trees, set_words=words)), model, X)


@pytest.mark.parametrize("name", ["lightgbm", "histogram"])
def test_a_rare_label_that_the_reader_has_lost(name, table):
    X, y = table
    model = BOOSTERS[name]().fit(X, y)
    members = fuse([model], X)
    *numbers, labels = members.input_rules.encoding.categories
    rules = replace(members.input_rules, encoding=Encoding((*numbers, labels[:-1])))
    assert_caught(replace(members, input_rules=rules), model, X)


@pytest.mark.parametrize("column", range(6))
@pytest.mark.parametrize("name", BOOSTERS)
def test_missing_values_of_one_column_sent_the_wrong_way(name, column, table):
    X, y = table
    model = BOOSTERS[name]().fit(X, y)
    members = fuse([model], X)
    rule = members.trees.rule ^ (members.trees.feature == column) * np.uint8(MISSING_LEFT)
    assert_caught(replace(members, trees=replace(members.trees, rule=rule)), model, X)


def test_the_one_split_of_a_column_deep_in_a_tree(rng):
    X = rng.random((20_000, 6))
    model = DecisionTreeRegressor(random_state=0).fit(X, (X > 0.7).all(axis=1))
    members = fuse([model], X)
    deepest, value = np.flatnonzero(members.trees.feature >= 0)[-1], members.trees.value.copy()
    value[deepest] = np.nextafter(value[deepest], 1)
    assert_caught(replace(members, trees=replace(members.trees, value=value)), model, X)


@pytest.mark.parametrize(("name", "error"), [("xgboost", 0.125), ("lightgbm", 1e-8), ("histogram", 1e-8)])
def test_a_small_error_beside_labels_near_a_million(name, error, table, monkeypatch):
    X, y = table
    pack = reading._pack
    monkeypatch.setattr(
        reading, "_pack", lambda read, sets: pack(read._replace(base=read.base + error), sets)
    )
    assert_falls_back(BOOSTERS[name]().fit(X, 1e6 + y), X, "disagreed")


def test_a_reader_that_is_one_step_off(table, monkeypatch):
    X, y = table[0][["a", "b"]], table[1]
    model = XGBRegressor(n_estimators=5, tree_method="exact").fit(X, y)  # no real row lies on a threshold
    rounding_to = xgboost_trees.rounding_to
    monkeypatch.setattr(xgboost_trees, "rounding_to", lambda at: np.nextafter(rounding_to(at), np.inf))
    assert_falls_back(model, X, "disagreed")


def test_a_reader_that_fails(table, monkeypatch):
    monkeypatch.setattr(xgboost_trees, "_nodes", lambda *_: {}["moved"])
    assert_falls_back(BOOSTERS["xgboost"]().fit(*table), table[0], "KeyError")


@pytest.mark.parametrize(
    ("field", "value", "reason"), [("novel", [], "field 'novel'"), ("split_type", [2], "kind")]
)
def test_what_is_new_in_xgboost(field, value, reason, table, monkeypatch):
    def decode(data, real=xgboost_trees.decode):
        saved = real(data)
        saved["learner"]["gradient_booster"]["model"]["trees"][0][field] = value
        return saved

    monkeypatch.setattr(xgboost_trees, "decode", decode)
    assert_falls_back(BOOSTERS["xgboost"]().fit(*table), table[0], reason)


def test_what_is_new_in_lightgbm(table, monkeypatch):
    model = BOOSTERS["lightgbm"]().fit(*table)
    text = model.booster_.model_to_string().replace("\nshrinkage", "\nnovel=1\nshrinkage")
    monkeypatch.setattr(Booster, "model_to_string", lambda _: text)
    assert_falls_back(model, table[0], "field 'novel'")


def test_what_is_new_in_scikit_learn(table, monkeypatch):
    X, y = table[0][["a", "b"]], table[1]
    monkeypatch.setattr(sklearn_parameters, "_KNOWN", sklearn_parameters._KNOWN.replace("positive", ""))
    monkeypatch.setattr(sklearn_parameters, "_added_to", sklearn_parameters._added_to.__wrapped__)
    assert fuse([Ridge().fit(X, y)], X).path.startswith("fused")
    assert_falls_back(Ridge(positive=True).fit(X, y), X, "parameter 'positive'")
    monkeypatch.setattr(sklearn_trees, "_NODE_FIELDS", sklearn_trees._NODE_FIELDS[:-1])
    assert_falls_back(DecisionTreeRegressor(max_depth=2).fit(X, y), X, "node field")
