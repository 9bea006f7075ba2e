"""The valuation example's file, behind the JSON service and in MLflow."""

import io
import json
import runpy
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import riskbound as rb

EXAMPLES = Path(__file__).parents[1] / "examples"
HOUSE = {
    "Gr_Liv_Area": 1500,
    "Lot_Area": None,
    "Total_Bsmt_SF": 900,
    "Year_Built": 1970,
    "Garage_Cars": 2,
    "Full_Bath": 1,
    "Neighborhood": "North_Ames",
    "Overall_Cond": "Good",
    "Bldg_Type": "OneFam",
    "Sale_Condition": "Normal",
}
ELSEWHERE = HOUSE | {"Neighborhood": "Newly_Built"}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    runpy.run_path(str(EXAMPLES / "valuation.py"))["main"](folder := tmp_path_factory.mktemp("valuation"))
    return folder / "valuation.riskbound"


def test_the_service_answers_rows_and_lists_in_strict_json(path, monkeypatch):
    monkeypatch.setenv("RISKBOUND_MODEL", str(path))
    app, statuses = runpy.run_path(str(EXAMPLES / "service.py"))["app"], []

    def ask(content, method="POST"):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        request = {"REQUEST_METHOD": method, "CONTENT_LENGTH": str(len(body)), "wsgi.input": io.BytesIO(body)}
        answer = b"".join(app(request, lambda status, headers: statuses.append(status[:3])))
        return json.loads(answer, parse_constant=pytest.fail)

    known = rb.CompiledModel.load(path).predict_one(HOUSE)
    assert 100_000 < known["lower"] < known["prediction"] < known["upper"] < 250_000
    assert ask(HOUSE) == known
    first, second = ask([HOUSE, ELSEWHERE])
    assert (first, second["lower"], second["upper"], second["miscoverage"]) == (known, None, None, 1)
    assert ask(b"", "GET") == {"currency": "USD", "sales": 2930}
    assert "Lot_Area" in ask({"Gr_Liv_Area": 1})["error"]
    assert all("error" in ask(body) for body in (b"{", b"7", HOUSE | {"Lot_Area": []}, b" " * 2**21))
    assert statuses == ["200"] * 3 + ["400"] * 4 + ["413"]


def test_mlflow_gives_the_models_own_results(path, tmp_path):
    rows = pd.DataFrame([HOUSE, ELSEWHERE])
    rows.to_csv(tmp_path / "rows.csv", index=False)
    command = [sys.executable, EXAMPLES / "mlflow_service.py", path, "rows.csv", "store"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    with pytest.warns(rb.InfiniteIntervalWarning):
        expected = rb.CompiledModel.load(path).predict(rows)
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(done.stdout)), expected)
    assert not list(tmp_path.rglob("*.pkl"))
