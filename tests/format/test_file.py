import hashlib
import json
import os
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVR
from xgboost import XGBRegressor

import riskbound as rb
from riskbound._format.parts import Part
from tests.samples import house_pipeline, houses, noisy_line

VERSION_1 = Path(__file__).parent / "version1"
EXPECTED = json.loads((VERSION_1 / "expected.json").read_text())


def split_file(content):
    (length,) = struct.unpack_from("<Q", content, 16)
    return json.loads(content[24 : 24 + length]), content[24 + length : -32]


def join_file(description, data, version=1):
    text = json.dumps(description).encode()
    body = b"riskbound\r\n\x1a" + struct.pack("<IQ", version, len(text)) + text + data
    return body + hashlib.sha256(body).digest()


def nodes(tree):
    if isinstance(tree, dict | list):
        yield tree
        for child in tree.values() if isinstance(tree, dict) else tree:
            yield from nodes(child)


@pytest.mark.parametrize("name", EXPECTED["results"])
def test_version_1_files_give_the_results_they_were_saved_with(name):
    compiled = rb.CompiledModel.load(VERSION_1 / name)
    for row, expected in zip(EXPECTED["rows"], EXPECTED["results"][name], strict=True):
        assert compiled.predict_one(row) == pytest.approx(expected, rel=1e-12)


def test_a_version_1_monitor_resumes():
    monitor = rb.RiskMonitor.load(VERSION_1 / "monitor.riskbound").update(np.full(50, 9.0), np.zeros(50))
    assert [monitor.n, monitor.misses, monitor.alarm_at] == EXPECTED["monitor"]


def test_the_version_1_files_hold_every_kind_of_part():
    descriptions = [split_file(path.read_bytes())[0] for path in VERSION_1.glob("*.riskbound")]
    assert {node["part"] for node in nodes(descriptions) if "part" in node} == set(Part.stored_kinds)


def test_loading_and_scoring_need_no_training_library():
    script = (
        "import sys, json, pathlib, riskbound as rb; folder = pathlib.Path(sys.argv[1]);"
        "expected = json.loads((folder / 'expected.json').read_text());"
        "[rb.CompiledModel.load(folder / name).predict_one(expected['rows'][0]) for name in expected['results']];"
        "heavy = {'sklearn', 'pandas', 'xgboost', 'lightgbm'} & set(sys.modules); assert not heavy, heavy"
    )
    assert (
        subprocess.run([sys.executable, "-c", script, VERSION_1], capture_output=True, text=True).stderr == ""
    )


def test_the_file_holds_no_rows(tmp_path):
    X, y = noisy_line(300)
    rb.InvCP(Ridge(), 1.0, method="cv+", conformity_score="normalized").fit(X, y).compile().save(
        tmp_path / "model"
    )
    content = (tmp_path / "model").read_bytes()
    assert not any(value.tobytes() in content for value in np.append(X, y))


def test_names_and_ids_do_not_reach_the_file_through_our_helper_models():
    X, y = houses(200)
    X["owner"] = [f"owner {at}" for at in range(200)]
    scale = rb.InvCP(house_pipeline(), 1.0, conformity_score="normalized").fit(X, y).compile().scorer.scale
    assert "north" in repr(scale.inputs)
    assert "owner" not in repr(scale.inputs)


def test_a_damaged_newer_or_foreign_file_is_named_as_such(tmp_path):
    content, path = (VERSION_1 / "doubt_int.riskbound").read_bytes(), tmp_path / "model"
    flipped = [
        content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :] for at in range(16, len(content), 97)
    ]
    cases = [
        (cut, "truncated")
        for cut in (b"", content[:5], content[:40], content[:-1], content + b"\0", *flipped)
    ]
    cases += [
        (join_file(*split_file(content), version=2), "newer.*Upgrade"),
        (b"\x80\x05 a pickle", "joblib.load"),
    ]
    cases += [((VERSION_1 / "monitor.riskbound").read_bytes(), "holds a monitor")]
    for broken, cause in cases:
        path.write_bytes(broken)
        with pytest.raises(ValueError, match=cause):
            rb.CompiledModel.load(path)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", EXPECTED["results"])
def test_nonsense_under_a_valid_checksum_never_reaches_a_kernel(name, tmp_path, rng):
    """Each file either is refused or scores. An index that got through would crash, or trip the sanitizer."""
    content, refused = (VERSION_1 / name).read_bytes(), 0
    table = pd.DataFrame(EXPECTED["rows"] * 30).astype({"town": "category", "kind": "category"})
    for _ in range(60):
        description, data = split_file(content)
        data, arrays = bytearray(data), [node for node in nodes(description) if "array" in node]
        array = arrays[rng.integers(len(arrays))]
        if rng.random() < 0.3:
            array["shape"][-1] += int(rng.choice([-1, 1]))
        else:
            size = np.dtype(array["array"]).itemsize
            at = array["offset"] + size * int(rng.integers(max(1, np.prod(array["shape"]))))
            data[at : at + size] = [b"\xff" * size, b"\x7f" * size, b"\x63".ljust(size, b"\0")][
                rng.integers(3)
            ]
        (tmp_path / "model").write_bytes(join_file(description, bytes(data)))
        try:
            compiled = rb.CompiledModel.load(tmp_path / "model")
            assert len(compiled.predict(table)) == len(table)
            compiled.predict_one(EXPECTED["rows"][0])
        except ValueError:
            refused += 1
    assert refused > 10


@pytest.mark.parametrize(
    ("model", "part"),
    [
        (rb.ConformalRegressor(SVR()), r"scorer\.model .*SVR"),
        (rb.ConformalRegressor(KNeighborsRegressor(), method="jackknife+"), r"folds\.members"),
        (rb.ConformalRegressor(Ridge(), likelihood_ratio=lambda X: 1), r"scorer\.ratio"),
        (rb.InvCP(Ridge(), lambda X, y_pred: (0, 1)), "tolerance"),
    ],
)
def test_a_part_that_cannot_be_stored_is_named(model, part, tmp_path):
    with pytest.raises(ValueError, match=f"{part}.*joblib"):
        model.fit(*noisy_line(60)).compile().save(tmp_path / "model")
    assert list(tmp_path.iterdir()) == []


def test_a_failed_save_leaves_the_earlier_file_whole(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    path = tmp_path / "model"
    path.write_bytes(b"earlier")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        rb.ConformalRegressor(XGBRegressor(n_estimators=2)).fit(*noisy_line(60)).compile().save(path)
    assert [(found, found.read_bytes()) for found in tmp_path.iterdir()] == [(path, b"earlier")]
