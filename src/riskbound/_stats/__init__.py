"""Tolerances, conformity scores, point masses and confidence bounds, on arrays."""
