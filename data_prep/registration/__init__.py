"""Aligning a scan with a template."""
