"""Covariate shift: likelihood ratios, overlap and drifted features."""
