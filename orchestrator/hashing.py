"""Stable hashes, and the seeds drawn from them."""

import hashlib
import json
from typing import Any


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def seed_from(*parts: Any) -> int:
    return int(digest(*parts)[:8], 16) >> 1
