"""Studies: cross-validation, testing across data sets, and ablations, each a set of ordinary bundle runs."""
