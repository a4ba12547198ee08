"""A lesion as a manifest row gives it."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

from data_prep.errors import InputError

BOX_ROLES = ("x_min", "y_min", "x_max", "y_max")
POINT_ROLES = ("x", "y")
MARK_ROLES = ("mask", *BOX_ROLES, *POINT_ROLES)


@dataclass(frozen=True)
class Mark:
    """Coordinates are in pixels of the image as a viewer shows it, from its top left corner."""

    row: int
    mask: Path | None
    box: tuple[float, ...]  # empty where not given
    point: tuple[float, ...]


def locate(written: str, folder: Path) -> Path:
    """The file that a manifest's cell names. Links are not followed, since ids come from names."""
    return Path(os.path.normpath(folder / os.path.expanduser(written.replace("\\", "/"))))  # noqa: PTH111


def read_mark(row: int, cells: dict[str, str], folder: Path) -> Mark | None:
    mask = locate(cells["mask"], folder) if cells.get("mask") else None
    if mask and not os.path.isfile(mask):  # noqa: PTH113 (Path.is_file raises on an overlong name)
        raise InputError(f"the mask {cells['mask']!r} does not exist (looked for {mask})")
    box, point = _coordinates(cells, BOX_ROLES), _coordinates(cells, POINT_ROLES)
    if box and (box[0] >= box[2] or box[1] >= box[3]):
        raise InputError(f"the box {box} has no area; x_min and y_min must be below x_max and y_max")
    return Mark(row, mask, box, point) if mask or box or point else None


def _coordinates(cells: dict[str, str], roles: tuple[str, ...]) -> tuple[float, ...]:
    texts = [cells.get(role, "") for role in roles]
    if not any(texts):
        return ()
    try:
        numbers = tuple(float(text.replace(",", ".")) for text in texts)
    except ValueError:
        numbers = (math.nan,)
    if not all(map(math.isfinite, numbers)):
        raise InputError(f"{', '.join(roles)} must all be numbers or all be empty, but they are {texts}")
    return numbers
