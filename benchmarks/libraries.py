"""CatBoost's categorical models beside its own `predict`, and where `calibrate` spends its time.

python -m benchmarks.libraries --data DIR
"""

import argparse
from functools import partial

from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from xgboost import XGBRegressor

import riskbound as rb
from benchmarks.data import load
from benchmarks.race import duration, race, seconds
from riskbound._adapters.fuse import fuse
from riskbound._training.dataset import Dataset
from riskbound._training.prefit import own_copy
from riskbound._training.recognition import refuse_training_rows

BATCH, CALIBRATION_ROWS = 20_000, 2000


def categorical(folder: str, name: str) -> None:
    X, y = load(folder, name, text="text", max_rows=5000)
    words, cut = list(X.select_dtypes(exclude=["number", "bool"])), len(y) * 3 // 4
    X = X.fillna(dict.fromkeys(words, "none"))
    own = CatBoostRegressor(cat_features=words, verbose=False, allow_writing_files=False).fit(
        X[:cut], y[:cut]
    )
    ours = rb.ConformalRegressor(own, assume_independent=True).calibrate(X[cut:], y[cut:]).compile()
    batch, row = X.sample(BATCH, replace=True, random_state=0), X.iloc[0].to_dict()
    for work, calls in {
        f"{BATCH:,} rows": (partial(ours.predict, batch), partial(own.predict, batch)),
        "one row": (partial(ours.predict_one, row), partial(own.predict, list(row.values()), thread_count=1)),
    }.items():
        mine, theirs = race(*calls)
        print(f"| {name}, {work} | {duration(mine)} | {duration(theirs)} | {theirs / mine:.1f}x |")


def calibration(folder: str, model: XGBRegressor | LGBMRegressor) -> None:
    X, y = load(folder, "elevators")
    X, fresh = X.to_numpy(float), slice(CALIBRATION_ROWS)
    model.fit(X[CALIBRATION_ROWS:], y[CALIBRATION_ROWS:])
    X, y = X[fresh], y[fresh]
    calls = [
        lambda: model.predict(X),
        lambda: rb.ConformalRegressor(model).calibrate(X, y).predict_interval(X[:1]),
        lambda: own_copy(model),
        lambda: fuse([model], X),
        lambda: refuse_training_rows(model, Dataset(X, y)),
    ]
    times = (min(seconds(call) for _ in range(5)) for call in calls)
    print(f"| {type(model).__name__} |", *(f"{duration(time)} |" for time in times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    folder = parser.parse_args().data
    print("| Default CatBoost | With intervals | Its own predict | Ratio |\n|---|--:|--:|--:|")
    for name in ("house_prices", "diamonds"):
        categorical(folder, name)
    print(
        f"\n| {CALIBRATION_ROWS:,} rows | Own predict | calibrate, one interval | Copy | Fuse | Training-row check |"
    )
    print("|---|--:|--:|--:|--:|--:|")
    for model in (XGBRegressor(), LGBMRegressor(verbose=-1)):
        calibration(folder, model)


if __name__ == "__main__":
    main()
