"""Risk from arrays of labels and predictions, for any model. Needs NumPy and SciPy only."""
