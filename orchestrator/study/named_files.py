"""The texts in a method's settings, some of which name files."""

from collections.abc import Callable, Iterable
from typing import Any

from orchestrator.study.methods import Method


def with_texts(value: Any, change: Callable[[str], Any]) -> Any:
    """A setting's value, or a mapping of settings, with each text in it changed."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list | tuple):
        return [with_texts(one, change) for one in value]
    if isinstance(value, dict):
        return {name: with_texts(one, change) for name, one in value.items()}
    return value


def weights_files(methods: Iterable[Method]) -> list[str]:
    """Fixed or searched. A path in any other setting may be one that the recipe writes to, so it is mere text."""
    texts: list[str] = []
    with_texts([method.written().get("weights") for method in methods], texts.append)
    return list(dict.fromkeys(texts))
