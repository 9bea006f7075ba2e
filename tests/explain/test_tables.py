"""Every kind of table reaches the model as the user gave it, and comes back fit for shap's plots."""

import matplotlib.pyplot as plt
import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import shap
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from xgboost import XGBRegressor

import riskbound as rb
from riskbound._transforms.features import Features
from tests.explain.gates import any_audit, margins, planted, small_gate, totals

KINDS = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "objects": lambda frame: frame.to_numpy(object),
}


class Fussy(RegressorMixin, BaseEstimator):
    """Reads any table, but only of the kind and dtypes that it was trained on."""

    def fit(self, X, y):
        self.form_, self.encoding_ = form_of(X), Features.learn(X, rarest=1).encoding
        self.model_ = XGBRegressor(n_estimators=3, max_depth=3).fit(self.encoding_.matrix(X), y)
        return self

    def predict(self, X):
        assert form_of(X) == self.form_
        return self.model_.predict(self.encoding_.matrix(X))


def form_of(X):
    if isinstance(X, np.ndarray):
        return X.dtype
    return type(X), dict(X.dtypes) if isinstance(X, pd.DataFrame) else X.schema


def houses(size=240):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "area": np.where(rng.random(size) < 0.1, np.nan, rng.normal(size=size)).astype(np.float32),
            "rooms": rng.integers(1, 9, size),
            "zone": pd.Categorical(rng.choice(["Zone 10", "$5 to $9", "<b>x</b>", None], size)),
            "$street_$": rng.choice(["paved", "gravel", None], size),
            "sold": pd.Timestamp("2020-01-10") + pd.to_timedelta(rng.integers(0, 40, size) * 10, "D"),
            "pool": rng.random(size) < 0.3,
        },
        index=rng.permutation(size) // 2,
    )
    noise = 1 + 20 * (X.zone == "Zone 10") + X.area.isna()
    return X, (X.rooms + X.pool + noise * rng.normal(size=size)).to_numpy()


def fitted_on(X, y, model=None, **options):
    gate = rb.SelectiveRegressor(model or Fussy(), uncertainty="doubt_var", n_bootstraps=3, random_state=0)
    return rb.RejectionExplainer(gate.fit(X, y), background_size=8, random_state=0, **options).fit(X)


@pytest.fixture(scope="module")
def by_pandas():
    X, y = houses()
    return fitted_on(X, y)


@pytest.mark.parametrize("kind", KINDS)
def test_the_model_gets_its_own_kind_of_table(kind, by_pandas):
    frame, y = houses()
    X = KINDS[kind](frame)
    fitted = fitted_on(X, y)
    explanation, expected = fitted.explain(X[:20]), by_pandas.explain(frame[:20])
    assert explanation.values[:, 2].any()
    np.testing.assert_allclose(explanation.values, expected.values)
    np.testing.assert_allclose(totals(explanation), margins(fitted.gate, X[:20]), atol=1e-12)
    pd.testing.assert_frame_equal(pd.DataFrame(explanation.data), pd.DataFrame(expected.data))
    assert fitted.explain(X[:0]).values.shape == (0, 6)
    assert fitted.reasons(X[:0]) == []


@any_audit
@pytest.mark.parametrize("kind", KINDS)
def test_shifts_and_audits_take_any_table(kind):
    frame, y = houses()
    X = KINDS[kind](frame)
    gate = fitted_on(frame, y, make_pipeline(Encoded(), XGBRegressor(n_estimators=3, max_depth=2))).gate
    impact, expected = (
        rb.RejectionExplainer(gate, method="audit", random_state=0).fit(table).shift_impact(table)
        for table in (X, frame)
    )
    assert set(impact.features) == {"area", "rooms", "pool"}
    assert impact.unshifted == ("zone", "$street_$", "sold")
    np.testing.assert_allclose(impact.distance, expected.distance)
    np.testing.assert_array_equal(impact.rejected, expected.rejected)


class Encoded(BaseEstimator):
    def fit(self, X, y=None):
        self.encoding_ = Features.learn(X, rarest=1).encoding
        return self

    def transform(self, X):
        return self.encoding_.matrix(X)


@pytest.mark.parametrize("background_kind", ["pandas", "polars", "arrow"])
@pytest.mark.parametrize("kind", ["pandas", "polars", "arrow"])
def test_rows_may_differ_from_the_background_in_library_order_and_dtypes(kind, background_kind):
    frame, y = houses()
    frame = frame[["area", "rooms", "zone", "pool"]]
    gate = fitted_on(frame, y, XGBRegressor(n_estimators=3, enable_categorical=True)).gate
    background, rows = frame[frame.zone != "Zone 10"][:8], frame[:12].assign(rooms=2.5)
    expected = rb.RejectionExplainer(gate).fit(background).explain(rows)
    background = background.assign(zone=background.zone.cat.remove_unused_categories())
    rows = rows.assign(zone=rows.zone.cat.reorder_categories(rows.zone.cat.categories[::-1]), extra=1)
    rows = rows.astype({"pool": float, "area": float}).iloc[:, ::-1]
    explanation = (
        rb.RejectionExplainer(gate).fit(KINDS[background_kind](background)).explain(KINDS[kind](rows))
    )
    np.testing.assert_array_equal(explanation.values, expected.values)
    assert explanation.feature_names == list(frame.columns)


def test_polars_enums_may_differ():
    frame, y = houses()
    X = pl.from_pandas(frame[["rooms", "zone"]])
    fitted = fitted_on(X, y, make_pipeline(Encoded(), XGBRegressor(n_estimators=3)))
    labels = frame.zone.cat.categories.tolist()
    first, second = (X.cast({"zone": pl.Enum(order)}) for order in (labels, labels[::-1]))
    expected = fitted.explain(X[:9]).values
    np.testing.assert_array_equal(fitted.fit(first).explain(second[:9]).values, expected)


def test_arrays_lists_and_frames_of_numbers_mix():
    gate, X = small_gate()
    X = X[:12]
    expected = rb.RejectionExplainer(gate).fit(X).explain(X).values
    frozen = np.asfortranarray(X)
    frozen.flags.writeable = False
    frame = pd.DataFrame(X, columns=list("abcd"))
    for background, rows in [
        (X.tolist(), frozen),
        (frozen, frame),
        (frame, X),
        (nw.from_native(frame).to_arrow(), X),
    ]:
        np.testing.assert_array_equal(
            rb.RejectionExplainer(gate).fit(background).explain(rows).values, expected
        )


def test_sparse_rows_keep_stored_zeros_apart_from_empty_cells(rng):
    X, y = planted(200, 4)
    X = np.where(rng.random(X.shape) < 0.3, np.nan, X.round())
    stored = np.nonzero(~np.isnan(X))
    rows = sparse.csr_array((X[stored], stored), X.shape)
    gate = fitted_on(X, y, XGBRegressor(n_estimators=3)).gate
    fitted = rb.RejectionExplainer(gate).fit(rows[:10])
    expected = rb.RejectionExplainer(gate).fit(X[:10]).explain(X[10:20]).values
    np.testing.assert_array_equal(fitted.explain(rows[10:20]).values, expected)
    assert len(fitted.shift_impact(rows[10:20]).features) == 4
    with pytest.raises(ValueError, match="same form"):
        fitted.explain(X[10:20])


def test_tables_that_cannot_be_explained_are_named(by_pandas):
    with pytest.raises(ValueError, match=r"lacks the columns \['rooms'\]"):
        by_pandas.explain(houses()[0].drop(columns="rooms"))
    documents = ["red door", "blue door", "red roof", "roof"] * 10
    with pytest.raises(ValueError, match="no columns"):
        fitted_on(documents, np.arange(40.0), make_pipeline(CountVectorizer(), Ridge()))


@pytest.fixture
def drawn_labels():
    """Draws the current figure, which fails on text that is wrongly read as a formula."""
    plt.switch_backend("agg")

    def draw():
        figure = plt.gcf()
        figure.canvas.draw()
        labels = [label.get_text().replace(r"\$", "$") for label in figure.axes[0].get_yticklabels()]
        plt.close("all")
        return "\n".join(labels)

    return draw


def test_shap_plots_show_the_users_text(by_pandas, drawn_labels):
    X = houses()[0][:20]
    explanation = by_pandas.explain(X)
    for plot in (shap.plots.bar, shap.plots.beeswarm):
        plot(explanation, show=False)
        assert "$street_$" in drawn_labels()
    for zone, plot in [("Zone 10", shap.plots.bar), ("$5 to $9", shap.plots.waterfall)]:
        plot(explanation[int(np.argmax(X.zone == zone))], show=False)
        assert zone in drawn_labels()
    shap.plots.waterfall(explanation[int(np.argmax(X.zone.isna()))], show=False)
    assert "missing = zone" in drawn_labels()
    for name, label in [("zone", "missing"), ("sold", f"{X.sold.iloc[0]:%Y-%m-%d}")]:
        ax = shap.plots.scatter(explanation[:, name], show=False)
        assert label in [tick.get_text().strip() for tick in ax.get_xticklabels()]
        drawn_labels()
    np.testing.assert_array_equal(explanation.data[:, 0].astype(float), X.area)


def test_before_and_after_draws_the_shifted_features_first(drawn_labels):
    X, y = houses()
    fitted = fitted_on(X, y, make_pipeline(Encoded(), XGBRegressor(n_estimators=3)))
    shift = fitted.explain_shift(X[:30], "rooms")
    ax = rb.plots.before_and_after(shift)
    for dots, explanation in zip(ax.collections, (shift.before, shift.after), strict=True):
        x, height = dots.get_offsets().T
        np.testing.assert_array_equal(x[np.abs(height) < 0.5], explanation.values[:, 1])
    assert not any(label.get_parse_math() for label in ax.get_yticklabels())
    assert drawn_labels().startswith("rooms (shifted)\n")
    rb.plots.before_and_after(shift, most=2)
    assert len(drawn_labels().splitlines()) == 2


def test_reasons_name_the_strongest_features_with_their_values(by_pandas):
    X = houses()[0][:60]
    reasons, values = by_pandas.reasons(X, top=1), by_pandas.explain(X).values
    assert [reason is None for reason in reasons] == by_pandas.gate.select(X).accepted.tolist()
    rejected = [row for row, reason in enumerate(reasons) if reason]
    assert len(rejected) > 5
    for row in rejected:
        name = X.columns[values[row].argmin()]
        cell = X[name].iloc[row]
        text = {"area": "{:.4g}", "sold": "{:%Y-%m-%d}"}.get(name, "{}")
        assert f" {name} is {'missing' if pd.isna(cell) else text.format(cell)}" in reasons[row]
        assert ";" not in reasons[row]
