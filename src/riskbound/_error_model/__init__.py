"""A model of how large each row's error is likely to be."""
