"""Scoring in forked children, from many threads, and under Ctrl-C."""

import os
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from xgboost import XGBRegressor

import riskbound as rb
from tests.samples import noisy_line

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def start(script):
    environment = {**os.environ, "OMP_NUM_THREADS": "2"}
    command = [sys.executable, "-c", textwrap.dedent(script)]
    return subprocess.Popen(
        command, env=environment, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, text=True
    )


@posix
def test_a_child_forked_after_training_and_scoring_scores_too():
    """The subclass is not fused, so it runs on scikit-learn's own OpenMP threads."""
    script = """
        import os, signal, numpy as np, riskbound as rb
        from sklearn.ensemble import HistGradientBoostingRegressor
        from tests.samples import noisy_line

        class Native(HistGradientBoostingRegressor): pass

        X, y = noisy_line(20_000)
        models = [
            rb.InvCP(kind(max_iter=3), 1.0, method="cv+", cv=2, n_jobs=2).fit(X[:500], y[:500]).compile()
            for kind in (HistGradientBoostingRegressor, Native)
        ]
        expected = [model.predict(X) for model in models]
        for _ in range(2):
            if (child := os.fork()) == 0:
                signal.alarm(60)
                os._exit(not np.array_equal([model.predict(X) for model in models], expected))
            print(os.waitpid(child, 0)[1], np.array_equal([model.predict(X) for model in models], expected))
    """
    with start(script) as process:
        assert process.stdout.read().split() == ["0", "True", "0", "True"]


@posix
def test_ctrl_c_stops_a_kernel_before_it_finishes():
    script = """
        import os, signal, threading, time, numpy as np
        from riskbound._kernels._bootstrap import Aggregate, Kind

        predictions = np.tile(np.linspace(0, 1, 100), (100_000, 1))
        out = np.full((1, len(predictions)), np.nan)

        def interrupt_once_started():
            while np.isnan(out[0, 0]):
                time.sleep(0.001)
            os.kill(os.getpid(), signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=interrupt_once_started).start()
        try:
            Aggregate(Kind.DOUBT_WIDTHS, 100, None, np.linspace(0, 1, 2000), 0.025).run(predictions, out)
        except KeyboardInterrupt:
            print(np.isnan(out[0, -1]))
    """
    with start(script) as process:
        assert process.stdout.read() == "True\n"


@posix
def test_ctrl_c_stops_training_before_every_member_has_started():
    script = """
        import time, numpy as np, signal, riskbound as rb
        from sklearn.dummy import DummyRegressor

        class Slow(DummyRegressor):
            def fit(self, X, y):
                print("fit", flush=True)
                time.sleep(0.1)
                return super().fit(X, y)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            rb.ConformalRegressor(Slow(), method="jackknife+", n_jobs=2).fit(np.zeros((400, 1)), np.zeros(400))
        except KeyboardInterrupt:
            print("stopped")
    """
    with start(script) as process:
        for _ in range(4):
            process.stdout.readline()
        process.send_signal(signal.SIGINT)
        rest = process.stdout.read()
    assert "stopped" in rest
    assert rest.count("fit") < 200


@pytest.mark.parametrize(
    "model",
    [
        rb.InvCP(XGBRegressor(n_estimators=5), 1.0, method="cv+", conformity_score="normalized", n_jobs=2),
        rb.SelectiveRegressor(
            XGBRegressor(n_estimators=5), uncertainty="doubt_int", n_bootstraps=4, n_jobs=2
        ),
    ],
)
def test_many_threads_share_one_object(model):
    X, y = noisy_line(3000)
    compiled = model.fit(X[:400], y[:400]).compile()
    expected, predictions = compiled.predict(X), model.predict(X)

    def agrees(start):
        return (
            np.array_equal(compiled.predict(X[start:]), expected[start:])
            and np.array_equal(model.predict(X[start:]), predictions[start:])
            and all(
                tuple(compiled.predict_one(X[row]).values()) == expected[row].item()
                for row in range(start, 3000, 99)
            )
        )

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(agrees, range(64)))
