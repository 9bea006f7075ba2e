"""A fit that cannot end well is refused early, and a long one shows its progress to whoever is watching."""

import io
import threading
from types import SimpleNamespace

import joblib
import numpy as np
import psutil
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import riskbound as rb
from riskbound._training import memory, trainer
from tests.samples import Witness, noisy_line

X, y = noisy_line(200)


class Heavy(Witness):
    def fit(self, X, y):
        self.ballast_ = np.zeros(10**6, np.uint8)
        return super().fit(X, y)


@pytest.fixture
def twenty_megabytes(monkeypatch):
    monkeypatch.setattr(trainer, "free_memory", lambda: 20 * 10**6)


@pytest.mark.parametrize(
    "model",
    [
        rb.SelectiveRegressor(Heavy(), n_bootstraps=50, n_jobs=1),
        rb.ConformalRegressor(Heavy(), method="bootstrap", n_bootstraps=50, n_jobs=1),
        rb.ConformalRegressor(Heavy(), method="cv+", cv=50, n_jobs=1),
    ],
)
@pytest.mark.usefixtures("twenty_megabytes")
def test_too_many_members_are_refused_after_the_first(model):
    Witness.fits = []
    with pytest.raises(MemoryError, match=r"takes 1\.0 MB.*about 75 MB.*enough for 13\. .*n_bootstraps"):
        model.fit(X, y)
    assert len(Witness.fits) == 1 + (getattr(model, "method", "") == "cv+")


@pytest.mark.usefixtures("twenty_megabytes")
def test_the_number_that_the_refusal_names_is_trained():
    assert len(rb.SelectiveRegressor(Heavy(), n_bootstraps=13).fit(X, y).estimators_) == 13


@pytest.mark.usefixtures("twenty_megabytes")
def test_other_threads_stop_too():
    Witness.fits = []
    with joblib.parallel_config("threading"), pytest.raises(MemoryError):
        rb.SelectiveRegressor(Heavy(), n_bootstraps=5000, n_jobs=2).fit(X, y)
    assert len(Witness.fits) < 2500


@pytest.mark.usefixtures("twenty_megabytes")
def test_a_step_that_all_members_share_does_not_count():
    shared = StandardScaler().fit(X)
    shared.ballast_ = np.zeros(10**7, np.uint8)
    gate = rb.SelectiveRegressor(make_pipeline(FrozenEstimator(shared), Ridge()), n_bootstraps=4)
    assert len(gate.fit(X, y).estimators_) == 4


def test_a_models_size_includes_what_its_library_holds():
    tree = make_pipeline(FunctionTransformer(lambda X: X), DecisionTreeRegressor()).fit(*noisy_line(2000))
    nodes = tree[-1].tree_.__getstate__()["nodes"].nbytes
    assert nodes < memory.size_of(tree) < 1.5 * nodes
    boosted = XGBRegressor(n_estimators=20).fit(X, y)
    assert memory.size_of(boosted) > len(boosted.get_booster().save_raw())
    heavy = Heavy().fit(X, y)
    heavy.lock_ = threading.Lock()
    assert memory.size_of(heavy) >= 10**6


@pytest.mark.parametrize(("limit", "free"), [("3000\n", 2000), ("500\n", 0), ("max\n", 8000), (None, 8000)])
def test_a_containers_limit_counts_but_mapped_files_do_not(monkeypatch, tmp_path, limit, free):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=8000))
    monkeypatch.setattr(psutil.Process, "memory_info", lambda self: SimpleNamespace(rss=2500, shared=1500))
    monkeypatch.setattr(memory, "_LIMIT_FILES", [tmp_path / "memory.max"])
    if limit:
        (tmp_path / "memory.max").write_text(limit)
    assert memory.free_memory() == free


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Logger:
    """What `sys.stderr` is often replaced by."""

    def __init__(self):
        text = io.StringIO()
        self.write, self.flush, self.getvalue = text.write, text.flush, text.getvalue


@pytest.mark.parametrize(
    ("stream", "verbose", "patience", "shown"),
    [
        (Terminal, None, 0, True),
        (Terminal, None, 1000, False),
        (Terminal, False, 0, False),
        (io.StringIO, None, 0, False),
        (Logger, None, 0, False),
        (io.StringIO, True, 1000, True),
    ],
)
def test_progress_shows_unasked_only_on_a_terminal_and_after_a_while(
    monkeypatch, stream, verbose, patience, shown
):
    monkeypatch.setattr(trainer, "_PATIENCE", patience)
    monkeypatch.setattr("sys.stderr", stderr := stream())
    rb.ConformalRegressor(Ridge(), method="cv+", **({} if verbose is None else {"verbose": verbose})).fit(
        X, y
    )
    assert "Training" in stderr.getvalue() if shown else not stderr.getvalue()
