import pytest
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

import riskbound as rb


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [
        rb.ConformalRegressor(Ridge()),
        rb.ConformalRegressor(DecisionTreeRegressor(), method="cv+", cv=2),
        rb.InvCP(Ridge(), 1.0, method="jackknife+"),
        rb.InvCP(
            Ridge(), rb.Relative(0.1), method="bootstrap", n_bootstraps=3, conformity_score="normalized"
        ),
        rb.SelectiveRegressor(Ridge(), n_bootstraps=3),
        rb.SelectiveRegressor(DecisionTreeRegressor(), uncertainty="doubt_int", n_bootstraps=3),
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)
