"""A learned correction of a bootstrap ensemble's mean."""
