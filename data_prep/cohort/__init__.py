"""Preparing every sample of a cohort, and keeping them in a folder and a cache."""
