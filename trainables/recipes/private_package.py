"""Runs a recipe's modules as a package of their own, so that two recipes may each have a `helpers.py`."""

import builtins
import hashlib
import importlib.abc
import sys
import types
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec

from trainables.recipes.user_modules import Module, top_names


class PrivatePackage(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """It serves the very bytes that were hashed. Python's bytecode cache trusts size and date, and can miss an edit."""

    def __init__(self, modules: Sequence[Module]) -> None:
        self._main, self._modules = modules[0], {module.name: module for module in modules}
        self._own = top_names(modules[1:])
        self.name = f"nestfold_recipe_{hashlib.sha256(repr(modules).encode()).hexdigest()[:32]}"

    def run(self) -> types.ModuleType:
        """Run the recipe's own file."""
        package, module = types.ModuleType(self.name), types.ModuleType(f"{self.name}.__recipe__")
        package.__path__, module.__package__ = [], self.name
        sys.modules |= {self.name: package, module.__name__: module}  # dataclasses look annotations up there
        if self._own:
            sys.meta_path.insert(0, self)  # and there it stays, for imports inside functions
        self._execute(self._main, module)
        return module

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, dotted = fullname.partition(".")
        if package != self.name:
            return None
        stem = dotted.replace(".", "/")
        is_package = any(name.startswith(f"{stem}/") for name in self._modules)
        return (
            ModuleSpec(fullname, self, is_package=is_package) if is_package or f"{stem}.py" in self._modules else None
        )

    def exec_module(self, module: types.ModuleType) -> None:
        stem = module.__name__.partition(".")[2].replace(".", "/")
        if own := self._modules.get(f"{stem}/__init__.py") or self._modules.get(f"{stem}.py"):
            self._execute(own, module)

    def _execute(self, own: Module, module: types.ModuleType) -> None:
        module.__file__ = str(own.file)
        if self._own:
            vars(module)["__builtins__"] = {**vars(builtins), "__import__": self._import}
        exec(compile(own.source, str(own.file), "exec"), vars(module))

    def _import(
        self,
        name: str,
        globals: Mapping[str, object] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> types.ModuleType:
        top = name.partition(".")[0]
        if level or top not in self._own:
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{self.name}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self.name}.{top}"]
