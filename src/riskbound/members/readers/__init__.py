"""Reads fitted models into flat forms, one module for each library. None of them imports its library."""
