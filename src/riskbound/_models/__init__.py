"""From a matrix to predictions, for many fitted models at once."""
