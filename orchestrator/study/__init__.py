"""The study file: what it can say, and reading it."""
