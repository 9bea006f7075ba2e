"""How often predictions miss a tolerance: reports, curves and summaries."""
