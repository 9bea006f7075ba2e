"""Columns of Python objects as numbers or as labels."""

from riskbound._kernels._objects import distinct_objects as distinct_objects
from riskbound._kernels._objects import plain_floats as plain_floats
