"""Our other packages have everyday names, and a user's own data_prep.py must not stand in for one."""

import importlib.machinery
import importlib.util
import sys
from pathlib import Path

PACKAGES = ("data_prep", "trainables", "orchestrator")


def claim() -> None:
    """Import each from beside this package, whatever comes first on the path."""
    home = Path(__file__).parent.parent
    for name in PACKAGES:
        spec = importlib.machinery.PathFinder.find_spec(name, [str(home)])
        assert spec and spec.loader and spec.origin
        if name not in sys.modules:
            sys.modules[name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[name])
        elif Path(other := sys.modules[name].__file__ or "").resolve() != Path(spec.origin).resolve():
            raise ImportError(f"nestfold needs the module name {name}, which {other} has taken. Rename that file.")
