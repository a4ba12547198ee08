"""From predictions to numbers: metrics, intervals, comparisons and calibration."""
