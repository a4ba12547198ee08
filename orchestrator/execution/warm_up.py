"""A task that only imports. It has a module of its own, so that the driver can send it before importing Tune."""

import gc
import importlib

MODULES = ("orchestrator.execution.worker", "trainables.training.fit")


def warm_up() -> None:
    gc.disable()  # the libraries' objects are never garbage, and walking through them takes a sixth of the time
    try:
        for module in MODULES:
            importlib.import_module(module)
        gc.freeze()
    finally:
        gc.enable()
