"""DICOM, through pydicom, which is imported when the first file is read.

Converters either refuse a tilted or unevenly spaced series or resample it. Here every frame keeps its own place, so
that a sample is resampled once.
"""
