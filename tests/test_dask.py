"""Training, scoring and assessment on worker processes equal one process's, also when a worker dies."""

import os
from pathlib import Path

import dask
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.tree import DecisionTreeRegressor

import riskbound as rb
from tests.samples import noisy_line

X, y = noisy_line(2000)
FRAME = pd.DataFrame(X, columns=list("abc"))


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(**options, silence_logs=50) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(params=["steady", "a worker dies"])
def hazard(request, client, tmp_path):
    """A function for workers to call. It may kill the third caller's process, once."""
    folder, parent, fatal = str(tmp_path), os.getpid(), request.param != "steady"
    client.wait_for_workers(2)

    def hazard():
        if os.getpid() == parent:
            return
        for call in range(3):
            try:
                Path(folder, f"call {call}").touch(exist_ok=False)
            except FileExistsError:
                continue
            if call == 2 and fatal:
                os._exit(1)
            return

    yield hazard
    assert (tmp_path / "call 2").exists()


def test_members_train_through_joblibs_dask_backend(hazard):
    class Tree(DecisionTreeRegressor):
        def fit(self, X, y):
            hazard()
            self.process_ = os.getpid()
            return super().fit(X, y)

    def fit():
        return rb.ConformalRegressor(
            Tree(max_features=1), method="bootstrap", n_bootstraps=8, random_state=0
        ).fit(FRAME, y)

    with joblib.parallel_config(backend="dask"):
        remote = fit()
    assert os.getpid() not in {member.process_ for member in remote.estimators_}
    np.testing.assert_array_equal(remote.predict_interval(FRAME), fit().predict_interval(FRAME))


def test_a_compiled_model_scores_partitions(hazard):
    compiled = (
        rb.SelectiveRegressor(DecisionTreeRegressor(max_depth=4), n_bootstraps=4).fit(FRAME, y).compile()
    )

    def risky(part):
        hazard()
        return part

    partitions = dd.from_pandas(FRAME, npartitions=7).map_partitions(risky, meta=FRAME[:0])
    scored = partitions.map_partitions(compiled.predict, meta=compiled.predict(FRAME[:0])).compute()
    pd.testing.assert_frame_equal(scored, compiled.predict(FRAME), check_exact=True)


def test_risk_is_assessed_by_merging_summaries(hazard):
    table = pd.DataFrame(
        {"y": y, "prediction": 2 * X[:, 0], "side": X[:, 1] > 0, "unit": np.arange(2000) % 90}
    )

    def summarize(part):
        hazard()
        return rb.summarize(part["y"], part["prediction"], 1.5, by=part["side"], groups=part["unit"])

    parts = dd.from_pandas(table, npartitions=7).to_delayed()
    merged = dask.delayed(sum)([dask.delayed(summarize)(part) for part in parts]).compute().report()
    whole = rb.assess(y, table["prediction"], 1.5, by=table["side"], groups=table["unit"])
    assert str(merged) == str(whole)
    assert (merged.risk, merged.upper) == pytest.approx((whole.risk, whole.upper), rel=1e-12)
