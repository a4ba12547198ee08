"""The files that a method's settings name, such as its weights."""

import os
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


def texts_in(value: Any) -> list[str]:
    texts: list[str] = []
    with_texts(value, texts.append)
    return texts


def named_paths(methods: Iterable[Method]) -> list[str]:
    """As written. A fit does not run in the user's folder, so only a path from the root or from home names a file."""
    texts = (text for method in methods for text in texts_in(method.written() | {"recipe": None}))
    return [text for text in dict.fromkeys(texts) if os.path.isabs(text) or text.startswith("~/")]  # noqa: PTH117
