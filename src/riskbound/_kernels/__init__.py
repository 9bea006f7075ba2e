"""The compiled kernels. Only the modules of this package call the extensions beside them."""

from riskbound._kernels import threads as threads  # importing it makes forking safe
