"""Many fitted models as one: tables in, one column of predictions for each model out."""
