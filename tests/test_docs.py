"""The code in the manual and the examples runs, and what the manual points to exists."""

import io
import json
import re
import runpy
import sys
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import riskbound as rb
from tests.samples import noisy_line

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    matplotlib.use("Agg")
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.filterwarnings("ignore::riskbound.InfiniteIntervalWarning")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_a_pages_code_runs_and_prints_what_it_shows(page, capsys):
    exec(compile("\n".join(blocks(page, "python")), str(page), "exec"), {"__name__": "manual"})
    printed = re.sub(r"[\d.,]+", "#", capsys.readouterr().out)  # figures move a little with the libraries
    assert all(re.sub(r"[\d.,]+", "#", shown) in printed for shown in blocks(page, "text"))


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.parametrize(
    ("example", "says"),
    [
        ("concrete", "Seen on"),
        ("claims", "200 van-years"),
        ("sign_off", "confidence"),
        ("route_valuations", "ithheld"),
        ("drifting_stream", "ALARM"),
    ],
)
def test_an_example_runs(example, says, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [example])
    runpy.run_path(str(ROOT / "examples" / f"{example}.py"), run_name="__main__")
    assert says in capsys.readouterr().out


def test_the_example_service_answers(monkeypatch):
    X, y = noisy_line(100)
    compiled = rb.SelectiveRegressor(Ridge()).fit(pd.DataFrame(X, columns=list("abc")), y).compile()
    compiled.save("model")
    monkeypatch.setenv("RISKBOUND_MODEL", "model")
    app, statuses = runpy.run_path(str(ROOT / "examples" / "service.py"))["app"], []

    def post(body):
        request = {"REQUEST_METHOD": "POST", "wsgi.input": io.BytesIO(body)}
        return json.loads(b"".join(app(request, lambda status, headers: statuses.append(status[:3]))))

    assert post(b'{"a": 1, "b": 2, "c": 3}') == compiled.predict_one([1, 2, 3])
    assert "['c']" in post(b'{"a": 1, "b": 2}')["error"]
    assert all("error" in post(body) for body in (b"{", b"7", b'{"a": [], "b": 2, "c": null}'))
    assert statuses == ["200", "400", "400", "400", "400"]


def test_links_lead_somewhere():
    links = [
        (page, link)
        for page in PAGES
        for link in re.findall(r"\]\(([^)#:]+)[^):]*\)", page.read_text(encoding="utf-8"))
    ]
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
