"""The paper's auditor, and its conditional values."""

import itertools

import numpy as np
import pandas as pd
import pytest
import shap
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBRegressor

import riskbound as rb
from riskbound.explain import PoorAuditWarning
from riskbound.explain import _display as display
from riskbound.explain._conditional import conditional_transform
from tests.explain.gates import any_audit, small_gate, totals


def test_conditional_values_match_their_definition(rng):
    owners, slopes, row = np.array([0, 1, 2, 1, 1]), rng.normal(size=5), rng.normal(size=5)
    covariance = np.cov(rng.normal(size=(5, 12)))

    def expected_score(features):
        known = np.isin(owners, features)
        return slopes @ covariance[:, known] @ np.linalg.solve(covariance[np.ix_(known, known)], row[known])

    expected = np.zeros(3)
    for order in itertools.permutations(range(3)):
        for step, feature in enumerate(order):
            expected[feature] += (expected_score(order[: step + 1]) - expected_score(order[:step])) / 6
    np.testing.assert_allclose(
        conditional_transform(slopes, covariance, owners, 3, rng) @ row, expected, 1e-5
    )


@any_audit
def test_conditional_values_agree_with_shaps(rng):
    gate, X = small_gate(width=8)
    X[:, 1:] += X[:, [0]]
    fitted = rb.RejectionExplainer(gate, method="audit", random_state=0).fit(X)
    standard = (X - X.mean(axis=0)) / X.std(axis=0)
    theirs = shap.LinearExplainer(fitted.auditor_, shap.maskers.Impute(standard), nsamples=1000)
    explanation, expected = fitted.explain(X), theirs.shap_values(standard)
    assert np.linalg.norm(explanation.values - expected) < 0.15 * np.linalg.norm(expected)
    np.testing.assert_allclose(totals(explanation), fitted.auditor_.decision_function(standard), atol=1e-9)


def test_units_change_nothing_and_a_linear_pipeline_counts_as_linear():
    gate, X = small_gate()
    X[:, 3] = X[:, 0]
    auditor = make_pipeline(MinMaxScaler((0, 10)), LogisticRegression())
    values = (
        rb.RejectionExplainer(gate, method="audit", auditor=auditor)
        .fit(X * [1, 1, 1, 1e-9])
        .explain(X * [1, 1, 1, 1e-9])
        .values
    )
    np.testing.assert_allclose(values[:, 3], values[:, 0], atol=1e-4)
    assert np.abs(values[:, 3]).mean() > 0.5
    assert not hasattr(auditor[-1], "coef_")


def test_any_classifier_can_audit():
    gate, X = small_gate()
    auditor = RandomForestClassifier(10)
    fitted = rb.RejectionExplainer(gate, method="audit", auditor=auditor, background_size=10, random_state=0)
    explanation = fitted.fit(X).explain(X[:10])
    standard = (X - X.mean(axis=0)) / X.std(axis=0)
    expected = fitted.auditor_.predict_proba(standard[:10])[:, 1] - 0.5
    np.testing.assert_allclose(totals(explanation), expected, atol=1e-12)
    assert fitted.explain(X[:0]).values.shape == (0, 4)


def test_the_auc_is_held_out():
    gate, X = small_gate(LinearRegression(), width=8)
    with pytest.warns(PoorAuditWarning):
        fitted = rb.RejectionExplainer(
            gate, method="audit", auditor=DecisionTreeClassifier(), random_state=0
        ).fit(X)
    assert fitted.auc_ < 0.8
    assert fitted.audit_auc(X) == 1


def test_a_poor_audit_is_said_plainly():
    gate, X = small_gate(
        LinearRegression()
    )  # it rejects rows far out on either side, which no plane separates
    with pytest.warns(PoorAuditWarning, match="describes this gate badly"):
        fitted = rb.RejectionExplainer(gate, method="audit", random_state=0).fit(X)
    assert display.UNEXPLAINED in fitted.reasons(X)
    assert "the auditor misdescribes the gate" in repr(fitted.shift_impact(X))


def test_a_table_of_nothing_but_categories_is_audited_by_column(rng):
    X = pd.DataFrame({name: pd.Categorical(rng.choice(list("abcde"), 600)) for name in ("noisy", "inert")})
    y = rng.normal(size=600) * np.where(X.noisy == "c", 30, 1)
    model = XGBRegressor(n_estimators=5, enable_categorical=True)
    gate = rb.SelectiveRegressor(model, uncertainty="doubt_var", coverage=0.7, n_bootstraps=8, random_state=0)
    fitted = rb.RejectionExplainer(gate.fit(X, y), method="audit", random_state=0).fit(X)
    assert set(fitted.reasons(X[X.noisy == "c"], top=1)) == {"Withheld mainly because noisy is c."}
    with pytest.raises(ValueError, match="no feature to shift"):
        fitted.shift_impact(X)
