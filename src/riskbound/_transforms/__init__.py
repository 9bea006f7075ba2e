"""From a table to the matrix of numbers that a model reads."""
