"""Reading an older run.json as today's. The file itself changes only when the study is run again."""

from collections.abc import Mapping
from typing import Any

_HEADS = {"head": "head-by-epochs"}  # format 1's name, and today's


def run_from_format_1(state: dict[str, Any]) -> dict[str, Any]:
    """Where a default has changed since, the study is given the value that it ran with."""
    study, kind = state["study"], state["kind"]
    study = study | {
        "data": {"stretch": True, "intensity": "minmax" if kind == "volume" else "full_range"} | study["data"],
        "folds": {"refit": True} | study.get("folds", {}),
        "methods": {name: _method_from_format_1(method) for name, method in study["methods"].items()},
        "search": {"validate_fixed": False, "design": "thirds"} | study.get("search", {}),
    }
    preprocessing = {"kind": kind, "size": state["size"], "regions": study["data"].get("regions") or None}
    return {"preprocessing": preprocessing} | state | {"study": {"equal_steps": False} | study}


def settings_in_format_1(recipe: str, settings: Mapping[str, Any]) -> Mapping[str, Any]:
    """As that format's keys hold them. It had no solved head, so none of its fits may pass for one."""
    if recipe != "curriculum":
        return settings
    names = {"head": "solved"} | {new: old for old, new in _HEADS.items()}
    return {**settings, "finetune": names.get(settings["finetune"], settings["finetune"])}


def _method_from_format_1(method: dict[str, Any]) -> dict[str, Any]:
    """The curriculum's `finetune: head` trained that layer by epochs, where it now solves for it."""
    if method["recipe"] != "curriculum":
        return method
    layers = method.get("finetune", "head")
    if isinstance(layers, dict):
        return method | {"finetune": {"choice": [_HEADS.get(one, one) for one in layers["choice"]]}}
    return method | {"finetune": _HEADS.get(layers, layers)}
