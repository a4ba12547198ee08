"""The report's prose: its headline, caveats and account of the methods."""
