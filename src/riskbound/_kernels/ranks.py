"""Order statistics, coarse ranks and their autocorrelations. Every array must be C-ordered float64."""

from riskbound._kernels._ranks import autocorrelation_ceiling, centred_ranks, lag_one, order_statistic

__all__ = ["autocorrelation_ceiling", "centred_ranks", "lag_one", "order_statistic"]
