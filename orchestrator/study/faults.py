"""Mistakes in a study file, before their lines are known."""

import difflib
from collections.abc import Iterable


class KeyFault(ValueError):
    """A mistake at some keys below the section that is being validated."""

    def __init__(self, message: str, *keys: str) -> None:
        super().__init__(message)
        self.keys = keys


def unknown(word: str, known: Iterable[str], what: str = "key") -> str:
    names = list(known)
    nearest = difflib.get_close_matches(word.lower(), names, n=1)
    guess = f"did you mean '{nearest[0]}'? " if nearest else ""
    return f"unknown {what} '{word}': {guess}Valid: {', '.join(names)}"
