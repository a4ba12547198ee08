"""Statistics, tables and figures, from saved files only."""
