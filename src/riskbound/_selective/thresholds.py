"""Where to put the threshold of a gate that accepts rows of low uncertainty."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from riskbound._risk.layout import text_table
from riskbound._risk.wording import APPROXIMATE, level_text, percent
from riskbound._stats.bounds import shared_level
from riskbound._stats.dependence import INDEPENDENT, Dependence
from riskbound._stats.masses import conformal_rank
from riskbound._stats.planning import fewest_labels
from riskbound._stats.tally import Tally
from riskbound._types import Flags, Floats, Indices

_THRESHOLDS_TESTED = 200
_FRONTIER_POINTS = 20
# Where sequences of tests start, as a share of the rows, and their part of the error budget. A sequence that
# reaches the next start takes over its budget, so a gate that accepts over 40% has nine tenths of it.
_STARTS = ((0.0, 0.05), (0.05, 0.1), (0.12, 0.25), (0.25, 0.3), (0.4, 0.2), (0.7, 0.03), (1.0, 0.07))


@dataclass(frozen=True, repr=False)
class Certificate:
    """How much a gate can accept while its accepted rows miss at most `max_risk` of the time.

    A `SelectiveRegressor` with `max_risk` keeps one as ``certificate_``. Print it for the same in a sentence.
    :doc:`/guarantees` states what it assumes.

    Attributes
    ----------
    certified : bool
        Whether any share of rows could be certified.
    threshold : float
        The highest uncertainty that is accepted, or minus infinity if nothing is certified.
    coverage : float
        The share of calibration rows that are accepted.
    max_risk : float
        The limit on the probability that an accepted row misses.
    confidence_level : float
        The probability with which that limit holds.
    alternative : Certificate or None
        If nothing is certified, the certificate for the lowest risk that would have been. It was found by
        looking at the labels, so confirm it on new ones.
    wanted_coverage : float or None
        The gate's `coverage`, if that is set as well.
    caveats : tuple of str
        In sentences, how the rows were found not to be independent, which makes the certificate approximate, or
        what it assumes of groups.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LinearRegression
    >>> import riskbound as rb
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(size=(2000, 2))
    >>> y = X[:, 0] + 3 * X[:, 1] * rng.normal(size=2000)  # the second column sets the noise
    >>> gate = rb.SelectiveRegressor(LinearRegression(), tolerance=2.0, random_state=0).fit(X, y)
    >>> certificate = gate.set_params(max_risk=0.15).certificate_
    >>> certificate.certified, 0.4 < certificate.coverage < 0.9
    (True, True)
    """

    certified: bool
    threshold: float
    coverage: float
    max_risk: float
    confidence_level: float
    alternative: "Certificate | None" = None
    wanted_coverage: float | None = None
    caveats: tuple[str, ...] = ()

    @property
    def falls_short(self) -> bool:
        """Whether `max_risk` leaves fewer rows than `wanted_coverage` asks for."""
        return self.coverage < (self.wanted_coverage or 0)

    def __repr__(self) -> str:
        promise = f"a risk of {percent(self.max_risk)} with {level_text(self.confidence_level)} confidence"
        if self.certified:
            conflict = (
                f" So coverage={self.wanted_coverage} and max_risk={self.max_risk:g} cannot both be met, and the "
                "gate keeps to max_risk. Lower coverage, raise max_risk, or widen the tolerance."
            )
            finding = f"Accepting about {self.coverage:.0%} of rows is certified at {promise}."
            return " ".join([finding + conflict * self.falls_short, *self.caveats])
        refusal = f"No share of rows can be certified at {promise}, so none is accepted."
        if self.alternative is None:
            return f"{refusal} No higher risk could be either: label more rows, or widen the tolerance."
        return (
            f"{refusal} These rows would certify max_risk={self.alternative.max_risk:g}, accepting about "
            f"{self.alternative.coverage:.0%}. For a lower risk, label more rows or widen the tolerance."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Frontier:
    """A gate's error at each coverage, as `SelectiveRegressor.frontier` returns it.

    It is measured on the calibration rows. Print it for a table, or draw it with `riskbound.plots.frontier`.

    Attributes
    ----------
    coverage : ndarray of shape (n_points,)
        The share of rows accepted, in rising order.
    threshold : ndarray of shape (n_points,)
        The threshold that accepts that share.
    mse : ndarray of shape (n_points,)
        The mean squared error of the accepted rows.
    risk : ndarray of shape (n_points,)
        The estimated probability that an accepted row misses. Without a tolerance it equals `mse`.
    upper : ndarray of shape (n_points,)
        Upper bounds on `risk` that hold simultaneously, so that any point may be chosen. NaN without a
        tolerance.
    confidence_level : float
        The probability with which the bounds hold.
    exact : bool
        Whether the bounds have a finite-sample proof. They have none on ordered or repeated rows.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LinearRegression
    >>> import riskbound as rb
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(size=(2000, 2))
    >>> y = X[:, 0] + 3 * X[:, 1] * rng.normal(size=2000)  # the second column sets the noise
    >>> gate = rb.SelectiveRegressor(LinearRegression(), tolerance=2.0, random_state=0).fit(X, y)
    >>> frontier = gate.frontier()
    >>> print(frontier.risk[9] < frontier.risk[-1])  # half of the rows against all of them
    True
    """

    coverage: Floats
    threshold: Floats
    mse: Floats
    risk: Floats
    upper: Floats
    confidence_level: float
    exact: bool = True

    def __repr__(self) -> str:
        rows: list[tuple[str, ...]] = [("Accepted", "Threshold", "MSE", "Risk", "At most", "")]
        for share, threshold, mse, risk, upper in zip(*list(vars(self).values())[:5], strict=True):
            bounded = ("", "") if math.isnan(upper) else (percent(risk), percent(upper, round_up=True))
            rows.append((f"{share:.0%}", f"{threshold:.4g}", f"{mse:.4g}", *bounded, ""))
        return text_table(rows) + APPROXIMATE * (not self.exact and not np.isnan(self.upper).all())


class RankedRows:
    """Calibration rows from the least uncertain to the most. Rows that tie are accepted together."""

    def __init__(
        self,
        uncertainty: Floats,
        reference: Floats | None = None,
        groups: Indices | None = None,
        largest_group: float | None = None,
        dependence: Dependence = INDEPENDENT,
    ) -> None:
        """Bounds are proved only at thresholds fixed beforehand, which are other rows' `reference` scores."""
        self._order = np.argsort(uncertainty)
        self._sorted = uncertainty[self._order]
        self._reference = None if reference is None else np.sort(reference)
        self._groups = None if groups is None else groups[self._order]
        self._cap, self._dependence = largest_group, dependence

    def threshold(self, coverage: float) -> float:
        """The ⌈coverage × (n + 1)⌉-th smallest uncertainty, which accepts at least that share on average."""
        rank = conformal_rank(coverage, len(self._sorted))
        return float(self._sorted[rank - 1]) if rank <= len(self._sorted) else math.inf

    def certify(self, missed: Flags, max_risk: float, level: float) -> Certificate:
        thresholds, shares = self._fixed_thresholds(_THRESHOLDS_TESTED)
        counts = np.searchsorted(self._sorted, thresholds, "right")
        tallies = self._tallies(missed, counts)
        worth = (
            len(self._sorted) / self._dependence.time
            if self._groups is None
            else len(np.unique(self._groups))
        )

        def attempt(risk: float) -> Certificate:
            passed = _passing(
                lambda at, level: tallies[at].upper(level, self._cap), shares * worth, risk, 1 - level
            )
            if not passed:
                return Certificate(False, -math.inf, 0.0, risk, level)
            best = max(passed, key=counts.__getitem__)  # of those that accept the most, the lowest
            return Certificate(
                True, float(thresholds[best]), float(counts[best] / len(self._sorted)), risk, level
            )

        certificate = attempt(max_risk)
        if certificate.certified:
            return certificate
        floor = max(max_risk, min(tally.upper(level, self._cap) for tally in tallies))
        higher = np.geomspace(floor, 0.99, 2 + int(40 * math.log(1 / floor))) if floor < 0.99 else ()
        attempts = (attempt(float(f"{risk:.3g}")) for risk in higher)
        alternative = next((found for found in attempts if found.certified), None)
        return Certificate(False, -math.inf, 0.0, max_risk, level, alternative)

    def frontier(self, errors: Floats, missed: Flags | None, level: float) -> Frontier:
        size = len(self._sorted)
        if missed is None:
            thresholds = self._sorted[-(-np.arange(1, _FRONTIER_POINTS + 1) * size // _FRONTIER_POINTS) - 1]
        else:
            thresholds = self._fixed_thresholds(_FRONTIER_POINTS)[0]
        each = shared_level(level, len(thresholds))
        counts, first = np.unique(np.searchsorted(self._sorted, thresholds, "right"), return_index=True)
        counts, thresholds = counts[counts > 0], thresholds[first[counts > 0]]
        mse = np.cumsum(errors[self._order] ** 2)[counts - 1] / counts
        risk, upper = mse, np.full(len(counts), np.nan)
        if missed is not None:
            tallies = self._tallies(missed, counts)
            risk, upper = np.transpose([(tally.risk(), tally.upper(each, self._cap)) for tally in tallies])
        return Frontier(counts / size, thresholds, mse, risk, upper, level)

    def _fixed_thresholds(self, points: int) -> tuple[Floats, Floats]:
        """Thresholds at evenly spaced shares of the reference rows, and those shares.

        New rows may score higher than any row that the models saw, so a few more lie beyond, and the last accepts all.
        """
        assert self._reference is not None
        reference = self._reference
        within = np.unique(reference[-(-np.arange(1, points + 1) * len(reference) // points) - 1])
        finite = reference[np.isfinite(reference)]
        beyond = within[-1] + (np.ptp(finite) if len(finite) else 0) * 2.0 ** np.arange(-2, points // 20 - 3)
        thresholds = np.unique(np.r_[within, beyond, np.inf])
        return thresholds, np.searchsorted(reference, thresholds, "right") / len(reference)

    def _tallies(self, missed: Flags, counts: Indices) -> list[Tally]:
        missed = missed[self._order]
        if self._groups is None:
            misses = np.r_[0, np.cumsum(missed)][counts]
            return [
                Tally(*pair, dependence=self._dependence)
                for pair in zip(counts.tolist(), misses.tolist(), strict=True)
            ]
        return [Tally.of(missed[:count], None, self._groups[:count]) for count in counts]


def _passing(upper: Callable[[int, float], float], sizes: Floats, max_risk: float, error: float) -> list[int]:
    """Fixed sequences of tests with fallback, which hold the family-wise error to `error`.

    `sizes` are the independent rows that each threshold is expected to accept. Starts depend on those alone, and none
    comes before the size at which a few misses could still pass.
    """
    budgets = np.zeros(len(sizes))
    for share, part in _STARTS:
        needed = fewest_labels(2 if share else 0, max_risk, 1 - part * error)
        start = np.searchsorted(sizes, max(share * sizes[-1], needed)) if share < 1 else len(sizes)
        budgets[min(start, len(sizes) - 1)] += part * error
    passed, carried = [], 0.0
    for place, budget in enumerate(budgets):
        carried += budget
        if carried and upper(place, 1 - carried) <= max_risk:
            passed.append(place)
        else:
            carried = 0.0
    return passed
