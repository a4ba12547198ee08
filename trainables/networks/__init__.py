"""The networks that recipes are built from, and their weights."""
