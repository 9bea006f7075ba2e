"""Random pipelines, fused, give scikit-learn's own predictions and refuse the rows that it refuses."""

import json
import os
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import riskbound as rb
from riskbound._tables.frames import take_rows
from tests.pipelines.random_models import as_kind, draw_model, draw_table, pick

SEEDS = range(int(os.environ.get("RISKBOUND_PIPELINES", "48")))

# The steps warn of unknown labels, narrow bins, and models that stop before they converge.
pytestmark = pytest.mark.filterwarnings("ignore")

SCORE_ELSEWHERE = """
import json, sys
sys.modules.update(dict.fromkeys(["sklearn", "xgboost", "lightgbm", "catboost", "pandas"]))
import riskbound as rb
for path, (records, expected) in json.load(sys.stdin).items():
    assert rb.CompiledModel.load(path).predict(records) == expected, path
"""


def awkward_rows(rng, table):
    """Training rows lie on the trees' thresholds and the bins' edges. Others lie just beside them, or far out."""
    beside = [table[:60].copy() for _ in range(2)]
    for rows, direction in zip(beside, (-np.inf, np.inf), strict=True):
        for name in ("area", "age", "debt"):
            rows[name] = np.nextafter(rows[name], rows[name].dtype.type(direction))
    fresh = draw_table(rng, 60)[0].astype(table.dtypes)
    fresh["area"] *= 3
    return pd.concat([table, *beside, fresh[fresh["town"].isin(table["town"])]], ignore_index=True)


def odd_rows(table):
    """Each has one value that some steps refuse."""
    changes = [
        ("town", "unseen"),
        ("kind", "hut"),
        ("kind", np.nan),
        ("zone", 7),
        ("area", -2.0),
        ("area", 0.0),
    ]
    changes += [(name, value) for name in ("area", "debt") for value in (np.nan, np.inf)]
    rows = table[: len(changes)].copy()
    for at, (name, value) in enumerate(changes):
        rows.loc[at, name] = value
    return rows


def own_prediction(model, row):
    try:
        prediction = model.predict(row)
    except ValueError:
        return None
    return prediction if np.isfinite(prediction).all() else None


@pytest.fixture(scope="module")
def saved():
    files = {}
    yield files
    done = subprocess.run(
        [sys.executable, "-c", SCORE_ELSEWHERE], input=json.dumps(files), text=True, capture_output=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_pipeline_equals_scikit_learn(seed, saved, tmp_path):
    rng = np.random.default_rng(seed)
    kind, single = pick(rng, "str", "str", object, "category", "polars"), rng.random() < 0.25
    table, y = draw_table(rng, 400, single)
    model = draw_model(rng, kind, single).fit(as_kind(table, kind), y)
    rows = as_kind(awkward_rows(rng, table), kind)
    own = model.predict(rows)
    rows, own = take_rows(rows, np.flatnonzero(np.isfinite(own))), own[np.isfinite(own)]
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*could not be fused")
        calibrating = take_rows(rows, slice(len(own) - 40, None))
        compiled = rb.ConformalRegressor(model, assume_independent=True).calibrate(
            calibrating, rng.normal(size=40)
        )
    compiled = compiled.compile()
    assert compiled.scoring_path.startswith("fused")

    slack = 2e-5 if single or "XGB" in compiled.scoring_path else 1e-10
    tolerance = {"rtol": slack, "atol": slack * np.median(np.abs(own))}
    assert_allclose(predictions := compiled.predict(rows)["prediction"], own, **tolerance)
    records = rows.to_dicts() if kind == "polars" else rows.to_dict("records")
    assert_array_equal([compiled.predict_one(record)["prediction"] for record in records], predictions)

    odd = as_kind(odd_rows(table), kind)
    for at in range(len(odd)):
        row = take_rows(odd, slice(at, at + 1))
        record = row.to_dicts()[0] if kind == "polars" else row.to_dict("records")[0]
        if (expected := own_prediction(model, row)) is None:
            for predict, given in ((compiled.predict, row), (compiled.predict_one, record)):
                with pytest.raises(ValueError, match=r"refused|prediction"):
                    predict(given)
        else:
            assert_allclose(compiled.predict(row)["prediction"], expected, **tolerance, err_msg=str(record))
            assert_allclose(compiled.predict_one(record)["prediction"], expected, **tolerance)

    compiled.save(path := tmp_path / "model.riskbound")
    saved[str(path)] = records[::20], compiled.predict(records[::20])
