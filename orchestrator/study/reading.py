"""Reading a study file, with errors that give the line, the key and the mend."""

import itertools
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from data_prep.errors import InputError
from orchestrator.study.faults import KeyFault, unknown
from orchestrator.study.recipe_settings import checked_method
from orchestrator.study.schema import Study

MAX_BYTES = 200_000
MAX_VALUES = 50_000
MAX_DEPTH = 12
EMPTY_TABLE = {"recipe": "table", "columns": []}

Keys = tuple[str | int, ...]


def load_study(path: Path | str) -> Study:
    """Read and validate a study file. Its paths are relative to its own folder."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path}: there is no such study file. `nestfold init` writes one.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} holds {path.stat().st_size:,} bytes; the limit for a study file is {MAX_BYTES:,}.")
    document = _Document(path)
    return _validated(document.read(), path.resolve().parent, str(path), document.lines)


def build_study(sections: Mapping[str, Any], folder: Path | str = ".") -> Study:
    """Validate a study given as the sections of a study file. Its paths are relative to `folder`."""
    return _validated(dict(sections), Path(folder).resolve(), "study", {})


def write_study(sections: Mapping[str, Any], path: Path) -> None:
    yaml = YAML()
    yaml.default_flow_style = None
    yaml.width = 120
    yaml.dump(dict(sections), path)


class _Document:
    """YAML as plain values. Outside a method's settings scalars stay text, so that an id such as 007 survives."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: dict[Keys, int] = {}
        self._yaml = YAML(typ="safe", pure=True)
        self._values_read = itertools.count()

    def read(self) -> Any:
        try:
            root = self._yaml.compose(self.path.read_bytes())
            return self._plain(root, ()) if root else {}
        except RecursionError:
            raise InputError(f"{self.path} is nested too deeply; the limit is {MAX_DEPTH} levels.") from None
        except YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            if mark is None:
                raise InputError(f"{self.path} is not UTF-8 text: save it as UTF-8. ({error})") from None
            problem = getattr(error, "problem", "")
            if "\N{NO-BREAK SPACE}".encode() in self.path.read_bytes():
                problem += ". The file has no-break spaces, as text from a web page does: retype them"
            raise InputError(f"{self.path}, line {mark.line + 1}: not valid YAML: {problem}") from None

    def _plain(self, node: Node, keys: Keys) -> Any:
        if len(keys) > MAX_DEPTH:
            raise RecursionError
        if next(self._values_read) > MAX_VALUES:
            raise InputError(f"{self.path} expands to more values than the limit of {MAX_VALUES:,}.")
        self.lines.setdefault(keys, node.start_mark.line + 1)
        if isinstance(node, SequenceNode):
            return [self._plain(item, (*keys, index)) for index, item in enumerate(node.value)]
        if isinstance(node, MappingNode):
            return self._mapping(node, keys)
        if keys[:1] == ("methods",):
            return self._yaml.constructor.construct_object(node)
        return None if str(node.tag).endswith(":null") else node.value

    def _mapping(self, node: MappingNode, keys: Keys) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key.value, str):
                raise InputError(f"{self.path}, line {line}: a key must be a plain name.")
            if key.value == "<<":
                for source in value.value if isinstance(value, SequenceNode) else [value]:
                    if not isinstance(source, MappingNode):
                        raise InputError(f"{self.path}, line {line}: `<<` takes an alias of a mapping.")
                    merged = {**self._plain(source, keys), **merged}
            elif key.value in own:
                first = self.lines[*keys, key.value]
                raise InputError(f"{self.path}, line {line}: '{key.value}' is repeated (first on line {first}).")
            else:
                self.lines[*keys, key.value] = line
                own[key.value] = self._plain(value, (*keys, key.value))
        return {**merged, **own}


def _validated(sections: Any, folder: Path, source: str, lines: Mapping[Keys, int]) -> Study:
    if not isinstance(sections, dict):
        raise InputError(f"{source}: expected a study file's sections, such as `data:` and `methods:`.")
    sections = _without_empty_tables(sections)
    try:
        context = {"folder": folder, "check_method": partial(checked_method, folder=folder)}
        return Study.model_validate(sections, context=context)
    except ValidationError as error:
        messages = []
        for keys, message in _faults(error):
            line = next((lines[keys[:end]] for end in range(len(keys), 0, -1) if keys[:end] in lines), None)
            place = f"{source}, line {line}" if line else source
            messages.append(f"{place}: {'.'.join(map(str, keys))}: {message}")
        raise InputError("\n".join(messages)) from None


def _without_empty_tables(sections: dict[str, Any]) -> dict[str, Any]:
    """`init` writes such a method, so that adding a column is one edit."""
    methods = sections.get("methods")
    if not isinstance(methods, dict):
        return sections
    empty = [name for name, method in methods.items() if method == EMPTY_TABLE]
    kept = {name: method for name, method in methods.items() if name not in empty}
    for name, method in kept.items():
        if isinstance(method, dict) and isinstance(method.get("of"), list):
            kept[name] = method | {"of": [member for member in method["of"] if member not in empty]}
    # With no other method, its own error says what is missing.
    return sections | {"methods": kept or methods}


def _faults(error: ValidationError) -> Iterator[tuple[Keys, str]]:
    for fault in error.errors():
        keys, cause = fault["loc"], fault.get("ctx", {}).get("error")
        if fault["type"] == "extra_forbidden":
            yield keys, unknown(str(keys[-1]), _section_at(keys[:-1]).model_fields)
        elif fault["type"] == "missing":
            yield keys, "is required"
        elif cause:
            yield (*keys, *(cause.keys if isinstance(cause, KeyFault) else ())), str(cause)
        elif fault["type"] in ("model_type", "dict_type"):
            yield keys, f"expected indented `key: value` lines, found {fault['input']!r}"
        else:
            yield tuple(key for key in keys if key != "[key]"), f"{fault['msg']}, found {fault['input']!r}"


def _section_at(keys: Keys) -> type[BaseModel]:
    section: Any = Study
    for key in keys:
        section = get_args(section)[-1] if get_args(section) else section.model_fields[key].annotation
    return section
