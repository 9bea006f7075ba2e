"""Scoring: rows in, a chunk at a time, to results. Estimators and compiled models both run this code."""
