"""Direct values: that they are Shapley values of the gate's margin, and repeat."""

import itertools
import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

import riskbound as rb
from riskbound.explain import _coalitions as coalitions
from riskbound.explain import _display as display
from riskbound.explain import _explainer as explainer
from riskbound.explain import _interventional as interventional
from tests.explain.gates import any_audit, margins, planted, small_gate, totals


def by_definition(gate, row, background):
    """The mean gain over every order of the features and every background row."""
    orders, values = list(itertools.permutations(range(len(row)))), np.zeros(len(row))
    for order in orders:
        mixed = background.copy()
        for feature in order:
            before = margins(gate, mixed).mean()
            mixed[:, feature] = row[feature]
            values[feature] += margins(gate, mixed).mean() - before
    return values / len(orders)


@pytest.mark.parametrize("width", [1, 2, 4])
def test_values_match_enumeration(width):
    gate, X = small_gate(width=width)
    explanation = rb.RejectionExplainer(gate).fit(X[:7]).explain(X[7:10])
    expected = [by_definition(gate, row, X[:7]) for row in X[7:10]]
    np.testing.assert_allclose(explanation.values, expected, atol=1e-12)
    np.testing.assert_allclose(explanation.base_values, margins(gate, X[:7]).mean())


def test_a_small_background_stands_for_the_whole():
    gate, X = small_gate(LinearRegression())
    fitted = rb.RejectionExplainer(gate, background_size=20).fit(X)
    assert fitted.base_value_ == pytest.approx(margins(gate, X).mean(), abs=0.05 * margins(gate, X).std())


def test_sampled_values_approach_exact_ones():
    gate, X = small_gate(width=9)
    exact, coarse, fine = (
        rb.RejectionExplainer(gate, n_evaluations=budget, random_state=0).fit(X[:30]).explain(X[30:50]).values
        for budget in (30 * 2**9, 1, 30 * 400)
    )
    coarse_error, fine_error = (
        np.linalg.norm(values - exact) / np.linalg.norm(exact) for values in (coarse, fine)
    )
    assert 0 < fine_error < min(0.05, coarse_error / 3)


def test_one_pair_of_orders_is_exact_for_a_quadratic_margin():
    gate, X = small_gate(LinearRegression(), width=6)
    exact, sampled = (
        rb.RejectionExplainer(gate, n_evaluations=budget).fit(X[:20]).explain(X[20:25]).values
        for budget in (10**5, 1)
    )
    np.testing.assert_allclose(sampled, exact, atol=1e-12)


@pytest.mark.parametrize(
    "uncertainty", ["auto", "doubt_var", "doubt_int", "plugin", "scross", "conformal_width"]
)
def test_values_add_up_to_the_margin_and_its_sign_is_the_decision(uncertainty):
    gate, X = small_gate(width=8, uncertainty=uncertainty)
    explanation = rb.RejectionExplainer(gate, background_size=3, n_evaluations=1).fit(X).explain(X)
    np.testing.assert_allclose(totals(explanation), margins(gate, X), atol=1e-10)
    np.testing.assert_array_equal(totals(explanation) >= 0, gate.select(X).accepted)


def test_rows_that_tie_with_the_threshold_count_as_accepted(rng):
    X = rng.integers(0, 2, (400, 4)).astype(float)
    gate = rb.SelectiveRegressor(DecisionTreeRegressor(), uncertainty="doubt_var", random_state=0)
    gate.fit(X, rng.normal(size=400))
    explanation = rb.RejectionExplainer(gate, random_state=0).fit(X).explain(X[:100])
    ties = margins(gate, X[:100]) == 0
    assert ties.any()
    assert (totals(explanation)[ties] == 0).all()


def test_a_margin_smaller_than_the_rounding_keeps_its_sign():
    scores, values = np.array([-1e-30, 0.0, 1e-30]), np.tile([0.1, 0.2], (3, 1))
    explanation = display.as_explanation(values, -0.3, scores, values.astype(object), ["a", "b"])
    assert (totals(explanation) >= 0).tolist() == [False, True, True]


@pytest.mark.parametrize("budget", [1, 10**4])
def test_a_feature_that_the_gate_ignores_gets_zero(budget):
    X, y = planted(300, 5)
    X[:, 2] = 0
    gate = rb.SelectiveRegressor(DecisionTreeRegressor(), uncertainty="doubt_var").fit(X, y)
    X = planted(30, 5, seed=1)[0]
    values = rb.RejectionExplainer(gate, n_evaluations=budget).fit(X[:20]).explain(X[20:]).values
    assert (values != 0).any(axis=0).tolist() == [True, True, False, True, True]


@pytest.mark.parametrize("width", [1, 4, 9])
def test_one_features_coalitions_give_its_value(width, rng):
    plan = coalitions.plan(width, 5, 200, rng)
    rows, weights = rng.normal(size=(8, width)), rng.normal(size=width)

    def score(X):
        return np.sin((X * weights).sum(axis=1))

    shapley = interventional.Interventional(score, rows[:5], score(rows[:5]), plan)
    alone = [shapley.values(rows[5:], int, [feature]) for feature in range(width)]
    np.testing.assert_allclose(np.hstack(alone), shapley.values(rows[5:], int), atol=1e-14)


@any_audit
@pytest.mark.parametrize("method", ["direct", "audit"])
def test_a_row_is_explained_alike_in_any_company_and_batch(method, monkeypatch):
    gate, X = small_gate(width=9)
    fitted = rb.RejectionExplainer(
        gate, method=method, **({"background_size": 10, "n_evaluations": 500} if method == "direct" else {})
    ).fit(X)
    together = fitted.explain(X[:12]).values
    np.testing.assert_array_equal(fitted.explain(X[[7]]).values, together[[7]])
    monkeypatch.setattr(interventional, "_BATCH_VALUES", 1000)
    np.testing.assert_array_equal(fitted.explain(X[11::-1]).values, together[::-1])


@any_audit
@pytest.mark.parametrize("method", ["direct", "audit"])
def test_results_repeat_and_leave_the_global_generator_alone(method):
    gate, X = small_gate(width=9)

    def run(seed):
        fitted = rb.RejectionExplainer(
            gate, method=method, n_evaluations=1 if method == "direct" else 12_800, random_state=seed
        ).fit(X)
        return np.append(fitted.explain(X[:5]).values, fitted.shift_impact(X[:5]).distance)

    state = pickle.dumps(np.random.get_state())  # noqa: NPY002
    np.testing.assert_array_equal(run(3), run(3))
    np.testing.assert_array_equal(run(np.random.RandomState(3)), run(np.random.RandomState(3)))
    assert (run(3) != run(None)).any()
    assert pickle.dumps(np.random.get_state()) == state  # noqa: NPY002


def test_later_changes_to_the_gate_or_background_change_nothing():
    gate, X = small_gate()
    background = X[:20].copy()
    fitted = rb.RejectionExplainer(gate).fit(background)
    before = fitted.explain(X[20:25])
    background[:] = 0
    gate.set_params(coverage=0.3).fit(*planted(200, 4, seed=5))
    for after in (fitted.explain(X[20:25]), pickle.loads(pickle.dumps(fitted)).explain(X[20:25])):
        np.testing.assert_array_equal(after.values, before.values)
        np.testing.assert_array_equal(after.base_values, before.base_values)


def test_a_saved_gate_is_explained_like_the_estimator(tmp_path):
    gate, X = small_gate()
    gate.compile().save(tmp_path / "gate")
    own, loaded = (
        rb.RejectionExplainer(model, random_state=0).fit(X).explain(X[:5]).values
        for model in (gate, rb.CompiledModel.load(tmp_path / "gate"))
    )
    np.testing.assert_array_equal(loaded, own)


def test_an_infinite_threshold_is_refused_and_the_remedy_works():
    gate, X = small_gate()
    with pytest.raises(ValueError, match="accepts every row"):
        rb.RejectionExplainer(gate.set_params(coverage=1.0)).fit(X)
    with pytest.warns(rb.NothingCertifiedWarning):
        gate.set_params(max_risk=0.01, tolerance=1e-6)
    with pytest.raises(ValueError, match="accepts no row"):
        rb.RejectionExplainer(gate).fit(X)
    gate.set_params(coverage=0.5, max_risk=None)
    assert np.isfinite(rb.RejectionExplainer(gate).fit(X).base_value_)


def test_a_constant_uncertainty_accepts_every_row_for_no_reason():
    X = planted(100, 3)[0]
    gate = rb.SelectiveRegressor(DecisionTreeRegressor(), uncertainty="doubt_var").fit(X, np.ones(100))
    fitted = rb.RejectionExplainer(gate).fit(X)
    assert not fitted.explain(X[:5]).values.any()
    assert fitted.reasons(X[:5]) == [None] * 5
    with pytest.raises(ValueError, match="accepts 100 of these 100"):
        rb.RejectionExplainer(gate, method="audit").fit(X)


def test_an_infinite_uncertainty_is_refused():
    gate, X = small_gate(LinearRegression())
    with pytest.raises(ValueError, match=r"uncertainty has 1 infinite.*row 1"):
        rb.RejectionExplainer(gate).fit(X).explain(X[:2] * [[1], [1e200]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "kernel"}, "Choose one of"),
        ({"background_size": 0}, "background_size is 0"),
        ({"n_evaluations": 0.5}, "n_evaluations is 0.5"),
        ({"auditor": LinearRegression()}, "auditor would go unused"),
        ({"method": "audit", "auditor": LinearRegression()}, "Give a classifier"),
    ],
)
def test_bad_options_are_named(options, message):
    gate, X = small_gate()
    with pytest.raises(ValueError, match=message):
        rb.RejectionExplainer(gate, **options).fit(X)


def test_misuse_is_named():
    gate, X = small_gate()
    with pytest.raises(ValueError, match="not a gate"):
        rb.RejectionExplainer(LinearRegression()).fit(X)
    with pytest.raises(NotFittedError, match="SelectiveRegressor"):
        rb.RejectionExplainer(rb.SelectiveRegressor(LinearRegression())).fit(X)
    with pytest.raises(NotFittedError, match="RejectionExplainer"):
        rb.RejectionExplainer(gate).explain(X)
    with pytest.raises(ValueError, match="no rows"):
        rb.RejectionExplainer(gate).fit(X[:0])
    with pytest.raises(ValueError, match="no auditor"):
        rb.RejectionExplainer(gate).fit(X).audit_auc(X)


def test_only_a_long_run_shows_a_progress_bar(monkeypatch, capsys):
    gate, X = small_gate()
    monkeypatch.setattr(explainer, "_QUIET_SECONDS", 1e6)
    rb.RejectionExplainer(gate).fit(X).explain(X[:3])
    monkeypatch.setattr(explainer, "_QUIET_SECONDS", 0)
    rb.RejectionExplainer(gate, verbose=False).fit(X).explain(X[:3])
    assert not capsys.readouterr().err
    rb.RejectionExplainer(gate).fit(X).explain(X[:3])
    assert "3/3" in capsys.readouterr().err


def test_without_the_extras_help_works_and_the_error_gives_the_install_command():
    code = (
        "import sys, pydoc; sys.modules['shap'] = sys.modules['matplotlib'] = None; from riskbound import *;"
        "print(pydoc.render_doc('riskbound')); RejectionExplainer(None)"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert "InvCP" in result.stdout
    assert "pip install shap" in result.stderr
