"""Can a model be trusted: its score on any file, comparisons, cross-validation and thresholds."""
