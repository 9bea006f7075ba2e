"""Conformal intervals, quantiles and distribution functions."""
