"""One tree model's `predict` on 20,000 float64 rows, beside the fastest scorers that a user could pick instead.

Each ratio is a peer's time over ours, on as many threads. The kernels were not tuned on these tables.
"""

import statistics
import time

import crepes
import numpy as np
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor
from xgboost import XGBRegressor

import riskbound as rb
from benchmarks.data import load
from benchmarks.onnx_peer import start_session
from benchmarks.race import duration, seconds
from riskbound._kernels.threads import thread_count

TRAINING_ROWS, SCORED_ROWS, ROUNDS = 10_000, 20_000, 5
MODELS = {  # and the least ratio to the first peer
    "xgboost": (XGBRegressor(), 4),
    "deep_xgboost": (XGBRegressor(n_estimators=300, max_depth=10), 4),
    "lightgbm": (LGBMRegressor(verbose=-1), 8),
    "forest": (RandomForestRegressor(n_jobs=-1, random_state=0), 3),
    "catboost": (CatBoostRegressor(verbose=0, allow_writing_files=False), 2),
}
SETTINGS = {"best": "", "AVX2": "avx2", "portable": "0"}

pytestmark = pytest.mark.filterwarnings(
    "ignore:X has feature names",  # one model scores both forms
    "ignore:Some calibration rows copy each other",
)


def onedal(model):
    daal4py = pytest.importorskip("daal4py")
    daal4py.daalinit(thread_count())
    if isinstance(model, RandomForestRegressor):
        model = pytest.importorskip("treelite").sklearn.import_model(model)
    return daal4py.mb.convert_model(model).predict


def onnx_runtime(model, X):
    """It is given float32 rows, which are all that it takes, and is not charged for converting them."""
    import onnxmltools
    from onnxmltools.convert.common.data_types import FloatTensorType

    rows, types = np.ascontiguousarray(X, np.float32), [("X", FloatTensorType([None, X.shape[1]]))]
    if isinstance(model, LGBMRegressor):
        graph = onnxmltools.convert_lightgbm(model, initial_types=types)
    else:
        graph = onnxmltools.convert_xgboost(model, initial_types=types)
    session = start_session(graph, thread_count())
    return lambda _: session.run(None, {"X": rows})[0]


def peers_of(model, X):
    if isinstance(model, CatBoostRegressor):
        return {"CatBoost": lambda rows: model.predict(rows, thread_count=thread_count())}
    if isinstance(model, RandomForestRegressor):  # ONNX Runtime is slower than oneDAL, and slow to convert to
        return {"oneDAL": onedal(model)}
    return {"oneDAL": onedal(model), "ONNX Runtime": onnx_runtime(model, X)}


def median_times(scorers, X):
    rounds = []
    for _ in range(ROUNDS):
        rounds.append([])
        for score in scorers.values():
            time.sleep(0.02)  # lets the last one's threads stop spinning
            score(X[:2000])  # and wakes these
            rounds[-1].append(seconds(lambda score=score: score(X), at_least=0.03))
    return dict(zip(scorers, map(statistics.median, zip(*rounds, strict=True)), strict=True))


@pytest.mark.parametrize("table", ["diamonds", "574_house_16H", "537_houses"])
@pytest.mark.parametrize("name", MODELS)
def test_batch(note, monkeypatch, data_folder, name, table):
    frame, y = load(data_folder, table, text="one-hot", max_rows=SCORED_ROWS)
    frame.columns = [f"f{column}" for column in range(frame.shape[1])]  # the only names that ONNX converts
    array, (estimator, at_least) = np.ascontiguousarray(frame), MODELS[name]
    model = clone(estimator).fit(array[:TRAINING_ROWS], y[:TRAINING_ROWS])
    expected, peers = model.predict(array), peers_of(model, array)
    for form, X in {"array": array, "frame": frame}.items():
        ours = {}
        for label, setting in SETTINGS.items():
            monkeypatch.setenv("RISKBOUND_SIMD", setting)
            fitted = rb.ConformalRegressor(model, assume_independent=True).calibrate(X[-500:], y[-500:])
            assert fitted.scoring_path_.startswith("fused")
            np.testing.assert_allclose(fitted.predict(X), expected, rtol=1e-9, atol=1e-9 * y.std())
            ours[label] = fitted.predict
        for peer in peers.values():  # Some send a value that lies on a threshold the other way.
            assert np.abs(np.ravel(peer(X)) - expected).mean() < 0.01 * y.std()
        times, (first, *others) = median_times(ours | peers, X), peers
        ratios = {label: times[first] / times[label] for label in ours}
        note(
            f"{form}{duration(times['best'] / len(X)):>9} a row  {first}{ratios['best']:5.1f}x (at least {at_least}x)"
            f"  AVX2{ratios['AVX2']:5.1f}x  portable{ratios['portable']:5.1f}x"
            + "".join(f"  {other}{times[other] / times['best']:6.1f}x" for other in others)
            + ("" if ratios["best"] >= at_least else "  SHORT")
        )


@pytest.mark.parametrize("rows", [2000, 20_000])
@pytest.mark.parametrize("table", ["diamonds", "574_house_16H", "house_sales"])
def test_calibrate_and_a_first_interval(beside, data_folder, table, rows):
    """The level's rank is no whole number, where the libraries' rounding would differ."""
    X, y = load(data_folder, table, text="one-hot")
    order = np.random.default_rng(0).permutation(len(y))
    X, y = X.to_numpy()[order], y[order]
    model, held = XGBRegressor().fit(X[:1500], y[:1500]), (X[-rows:], y[-rows:])
    beside(
        lambda: (
            rb.ConformalRegressor(model).calibrate(*held).predict_interval(X[:1], confidence_level=0.8999)
        ),
        lambda: crepes.WrapRegressor(model).calibrate(*held).predict_int(X[:1], confidence=0.8999),
        at_least=0.7,
        agree=lambda ours, theirs: np.allclose(ours, theirs, atol=0.01 * y.std()),
    )
