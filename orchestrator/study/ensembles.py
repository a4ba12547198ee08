"""Which of a study's methods are ensembles, and of what. No recipe file is opened."""

from collections.abc import Mapping
from dataclasses import replace

from orchestrator.study.faults import KeyFault, unknown
from orchestrator.study.methods import Method
from orchestrator.study.ranges import Range
from trainables.recipes.ensemble_settings import is_ensemble


def with_members(methods: Mapping[str, Method]) -> dict[str, Method]:
    """Each ensemble's `of`, checked and filled in."""
    filled = dict(methods)
    for name, method in methods.items():
        if is_ensemble(method.recipe):
            filled[name] = replace(method, settings={**method.settings, "of": _listed(name, methods)})
    for name, members in members_by_ensemble(filled).items():
        if len(members) < 2:
            found = ", ".join(members) or "none"
            raise KeyFault(f"an ensemble combines two or more other methods, found {found}", name, "of")
    return filled


def members_by_ensemble(methods: Mapping[str, Method]) -> dict[str, list[str]]:
    """In the study's order. A member that is an ensemble stands for its own members."""
    found: dict[str, set[str]] = {}

    def members(name: str, within: list[str]) -> set[str]:
        if not is_ensemble(methods[name].recipe):
            return {name}
        if name in within:
            circle = " contains ".join([*within[within.index(name) :], name])
            raise KeyFault(f"an ensemble cannot be its own member, but {circle}", name, "of")
        if name not in found:
            listed: list[str] = methods[name].written()["of"]
            found[name] = {one for member in listed for one in members(member, [*within, name])}
        return found[name]

    order = list(methods).index
    return {name: sorted(members(name, []), key=order) for name, one in methods.items() if is_ensemble(one.recipe)}


def _listed(name: str, methods: Mapping[str, Method]) -> list[str]:
    others = [other for other, method in methods.items() if not is_ensemble(method.recipe)]
    written, example = methods[name].settings.get("of"), f"as in of: [{', '.join(others[:3] or 'ab')}]"
    if written is None:
        return others
    if isinstance(written, Range):
        raise KeyFault(f"members are weighted, and cannot be searched: list them all, {example}", name, "of")
    if not isinstance(written, list | tuple):
        raise KeyFault(f"expected a list of this study's methods, {example}, found {written!r}", name, "of")
    listed = [str(member) for member in written]
    for place, member in enumerate(listed):
        if member not in methods:
            raise KeyFault(unknown(member, [other for other in methods if other != name], "method"), name, "of")
        if member in listed[:place]:
            raise KeyFault(f"'{member}' is listed twice. List it once: its weight is learnt", name, "of")
    return listed
