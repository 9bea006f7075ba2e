"""Selective regression: uncertainty scores, thresholds and certificates."""
