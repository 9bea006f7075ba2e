"""Immutable parts, and the file that stores them."""
