"""Columns of text as labels and places, with no Python object for each cell."""

from riskbound._kernels._text import factorize as factorize
