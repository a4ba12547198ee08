"""Finds all the code behind a user's recipe, by reading its import statements. Nothing is run."""

import ast
import functools
import hashlib
import importlib.metadata
import importlib.util
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from trainables.contract.request import RecipeError

MAX_FILE_BYTES = 10_000_000
MAX_MODULES = 2000
# What every fit runs with. No file of the user's stands in for one.
ALWAYS_THERE = frozenset({"nestfold", "torch", "timm", "numpy", "safetensors"}) | sys.stdlib_module_names
OUR_PACKAGES = ("trainables", "orchestrator", "data_prep")
INSTALLED = {"site-packages", "dist-packages"}
UNVERSIONED = "source "  # begins the stamp of a library that is not installed, and so may be edited


class Module(NamedTuple):
    name: str  # its path within a copy of the recipe's folder
    file: Path
    source: bytes


class RecipeCode(NamedTuple):
    modules: tuple[Module, ...]  # the recipe's own file, then what it imports from beside it or from PYTHONPATH
    libraries: frozenset[str]  # the other top-level names that those import


def code_of(file: Path) -> RecipeCode:
    roots = [file.parent, *_loose_folders(os.environ.get("PYTHONPATH", ""))]
    modules, libraries = [Module(file.name, file, _source(file))], set()
    names = {file.name}
    for module in modules:  # which grows
        imported, named_in_text = _imports(module.name, module.source)
        libraries |= named_in_text
        for parts in imported:
            found = next(filter(None, (list(_files_of(parts, root)) for root in roots)), [])
            libraries |= set() if found else {parts[0]}
            modules += [Module(name, path, _source(path)) for name, path in found if name not in names]
            names |= {name for name, _ in found}
        if len(modules) > MAX_MODULES:
            raise RecipeError(f"{file} imports over {MAX_MODULES:,} modules of its own. Install them as a package.")
    libraries -= top_names(modules[1:]) | ALWAYS_THERE | set(OUR_PACKAGES)
    return RecipeCode((modules[0], *sorted(modules[1:])), frozenset(libraries))


def top_names(modules: Iterable[Module]) -> set[str]:
    return {module.name.removesuffix(".py").partition("/")[0] for module in modules}


def library_stamps(code: RecipeCode) -> dict[str, str]:
    """By name: the version of an installed library, or a hash of the source of any other."""
    return {name: stamp for name in sorted(code.libraries) if (stamp := _stamp(name))}


def _stamp(name: str) -> str | None:
    spec = importlib.util.find_spec(name)
    if spec is None:
        return None
    places = [Path(place) for place in spec.submodule_search_locations or [spec.origin or ""]]
    if all(INSTALLED & set(place.parts) for place in places):
        owners = importlib.metadata.packages_distributions().get(name, [])
        return " ".join(sorted({importlib.metadata.version(owner).partition("+")[0] for owner in owners}))
    files = [file for place in places for file in (sorted(place.rglob("*.py")) if place.is_dir() else [place])]
    return UNVERSIONED + hashlib.sha256(b"\0".join(map(Path.read_bytes, files))).hexdigest()[:16]


@functools.cache
def _loose_folders(python_path: str) -> list[Path]:
    """Those that hold the user's own modules, and not installed ones."""
    folders = [Path(entry).absolute() for entry in python_path.split(os.pathsep) if entry]
    return [one for one in folders if not INSTALLED & set(one.parts) and not any(one.glob("*.dist-info"))]


def _files_of(parts: tuple[str, ...], root: Path) -> Iterator[tuple[str, Path]]:
    """The files under `root` that Python runs to import this dotted name."""
    if parts[0] in ALWAYS_THERE or (parts[0] in OUR_PACKAGES and (root / "nestfold" / "__init__.py").exists()):
        return
    for end in range(1, len(parts) + 1):
        stem = "/".join(parts[:end])
        if (file := root / stem / "__init__.py").is_file():
            yield f"{stem}/__init__.py", file
        elif (file := root / f"{stem}.py").is_file():
            yield f"{stem}.py", file
            return


@functools.lru_cache(maxsize=2 * MAX_MODULES)
def _imports(name: str, source: bytes) -> tuple[list[tuple[str, ...]], set[str]]:
    """The dotted names in import statements, wherever they stand; and the top names given to `import_module`."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):  # loading it says where
        return [], set()
    package, imported, named_in_text = name.split("/")[:-1], [], set()
    for node in nodes:
        match node:
            case ast.Import(names=aliases):
                imported += [tuple(alias.name.split(".")) for alias in aliases]
            case ast.ImportFrom(module=module, names=aliases, level=level):
                base = package[: len(package) + 1 - level] if level else []
                imported += [(*base, *filter(None, (module or "").split(".")), alias.name) for alias in aliases]
            case ast.Call(
                func=ast.Attribute(attr="import_module") | ast.Name(id="import_module"),
                args=[ast.Constant(value=str(text)), *_],
            ) if (top := text.partition(".")[0]).isidentifier():
                named_in_text.add(top)
    return imported, named_in_text


def _source(file: Path) -> bytes:
    if not file.is_file():
        raise RecipeError(f"there is no recipe file {file}")
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise RecipeError(f"the recipe file {file} is over the limit of {MAX_FILE_BYTES:,} bytes")
        return file.read_bytes()
    except OSError as error:
        raise RecipeError(f"cannot read the recipe file {file}: {error.strerror}") from error
