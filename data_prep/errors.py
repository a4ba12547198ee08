"""The error for a user's mistake."""

import json
from collections.abc import Iterable, Sequence

MOST_LINES = 200


class InputError(Exception):
    """A mistake in the input. Its message names the file, the row or key, the value found and the mend."""


def listing(lines: Sequence[str]) -> str:
    """Faults as an indented list for a message."""
    rest = [f"and {len(lines) - MOST_LINES:,} more"] if len(lines) > MOST_LINES else []
    return "\n".join(f"  {line}" for line in [*lines[:MOST_LINES], *rest])


def exclusion(samples: Iterable[str]) -> str:
    """The advice that leaves these samples out of a study."""
    ids = json.dumps(list(samples)[:MOST_LINES], ensure_ascii=False)
    return f"remove their rows, or add this under `data` in the study file:\n  exclude: {ids}"
