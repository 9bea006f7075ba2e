"""Sums of scaled exponential variables."""

from riskbound._kernels._exponentials import condense as condense
from riskbound._kernels._exponentials import log_chance_above_zero as log_chance_above_zero
