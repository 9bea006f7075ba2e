"""The only code that knows pandas, polars, Arrow and sparse matrices."""
