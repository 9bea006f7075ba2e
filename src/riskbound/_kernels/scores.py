"""Conformity scores in one pass. Every array must be C-ordered float64."""

from riskbound._kernels._scores import signed_scores

__all__ = ["signed_scores"]
