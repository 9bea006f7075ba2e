"""Resampling plans, the trainer, held-out rows and the checks for leaks."""
