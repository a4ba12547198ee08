"""Aligning a scan with a template, cutting the template's regions from it, and judging the crops."""
