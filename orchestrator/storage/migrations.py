"""Reading an older run.json as today's. The file itself changes only when the study is run again."""

from typing import Any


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


def _method_from_format_1(method: dict[str, Any]) -> dict[str, Any]:
    """The curriculum's `finetune: head` trained that layer by epochs, where it now solves for it."""
    if method["recipe"] != "curriculum":
        return method
    renamed, layers = {"head": "head-by-epochs"}, method.get("finetune", "head")
    if isinstance(layers, dict):
        return method | {"finetune": {"choice": [renamed.get(one, one) for one in layers["choice"]]}}
    return method | {"finetune": renamed.get(layers, layers)}
