"""How many labels a certificate will take."""

from bisect import bisect_left

from scipy.special import betaincc

_MOST_LABELS = 10**9


def fewest_labels(misses: int, max_risk: float, level: float) -> int:
    """The smallest sample whose Clopper–Pearson bound is at most max_risk, with that many misses in it."""
    sizes = range(misses + 1, 2**31 - 1)
    return sizes.start + bisect_left(
        sizes, True, key=lambda size: _at_most(misses, size, max_risk) <= 1 - level
    )


def labels_for_certificate(risk: float, max_risk: float, level: float, power: float) -> int:
    """The size from which on the bound comes in under max_risk with probability `power`, at a true `risk`.

    Power rises in a sawtooth. It jumps at each size that allows one more miss, and falls until the next.
    """
    if risk >= max_risk:
        raise ValueError(
            f"No number of labels would do: the estimated risk, {risk:.3g}, is not below max_risk, "
            f"{max_risk:g}. Improve the model, widen the tolerance, or withhold the riskiest predictions."
        )

    def powerful_throughout(misses: int) -> bool:
        return _at_most(misses, fewest_labels(misses + 1, max_risk, level) - 1, risk) >= power

    allowances = range(max(1, int(_MOST_LABELS * max_risk)))
    allowed = bisect_left(allowances, True, key=powerful_throughout)
    if allowed == len(allowances):
        raise ValueError(
            f"No practical number of labels would do: the estimated risk, {risk:.6g}, is too close to "
            f"max_risk, {max_risk:g}. Improve the model or widen the tolerance."
        )
    return fewest_labels(allowed, max_risk, level)


def _at_most(misses: int, size: int, rate: float) -> float:
    """The binomial distribution function."""
    return float(betaincc(misses + 1, size - misses, rate))
