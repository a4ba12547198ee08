"""Metrics (a new one goes into `metrics.py`), intervals, tests and calibration."""
