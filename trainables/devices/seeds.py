"""Random draws that depend on a fit's seed and a place in its training, and on nothing that ran before."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from trainables.devices import hardware


def generator(*place: int | str) -> np.random.Generator:
    return np.random.default_rng(_number(place))


def seed_globals(*place: int | str) -> None:
    """For draws that we do not make ourselves: initial weights, dropout, a user's code."""
    number = _number(place)
    torch.default_generator.manual_seed(number)
    if hardware.device().type == "cuda":
        torch.cuda.manual_seed(number)
    np.random.seed(number % 2**32)
    random.seed(number)


@contextmanager
def globals_restored() -> Iterator[None]:
    """Leave the caller's random streams as they were."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[torch.cuda.current_device()] if hardware.device().type == "cuda" else []):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _number(place: tuple[int | str, ...]) -> int:
    return int.from_bytes(hashlib.sha256("/".join(map(str, place)).encode()).digest()[:8]) >> 1
