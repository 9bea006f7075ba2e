"""Many linear models as one product, summed in a fixed order."""

from riskbound._kernels._linear import Product as Product
