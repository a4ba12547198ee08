"""Each table's title, caption and cells, a module for each topic. A new one goes into `registry.py`."""
