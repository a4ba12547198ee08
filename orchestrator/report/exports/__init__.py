"""The tables in other programs' formats. A new format goes into `registry.py`."""
