"""Metrics, their intervals, calibration, and the files that hold predictions and scores."""
