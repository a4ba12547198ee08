"""A private Ray's workers import this as they start, before the driver has anything for them."""

import gc
import importlib

gc.disable()  # the libraries' objects are never garbage, and walking through them only costs time
try:
    importlib.import_module("orchestrator.execution.worker")
    importlib.import_module("trainables.training.fit")
    gc.freeze()
finally:
    gc.enable()
