"""The numbers of each table, a module for each topic. A new one goes into `registry.py`."""
