"""A lesion as a manifest row gives it."""

import math
import os
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from data_prep.errors import InputError
from data_prep.manifest.headers import header_key
from data_prep.manifest.locating import locate
from data_prep.settings import CropOn, Kind

BOX_ROLES = ("x_min", "y_min", "x_max", "y_max")
POINT_ROLES = ("x", "y")
MARK_ROLES = ("mask", *BOX_ROLES, *POINT_ROLES)  # of an image
COORDINATES = {"image": POINT_ROLES, "volume": (*POINT_ROLES, "z")}
CROP_ROLES = {"mask": ("mask",), "point": (*COORDINATES["volume"], *BOX_ROLES)}
SIDE_HEADERS = (
    re.compile(r"(b?box_|roi_|lesion_)?w(idth)?(_px)?"),
    re.compile(r"(b?box_|roi_|lesion_)?h(eight)?(_px)?"),
)


@dataclass(frozen=True)
class Mark:
    """Coordinates are a volume's RAS mm, or pixels of an image as a viewer shows it, from its top left corner."""

    row: int
    mask: Path | None
    box: tuple[float, ...]  # empty where not given
    point: tuple[float, ...]


def mark_roles(columns: Collection[str], kind: Kind) -> list[str]:
    """The columns that hold marks. Without an x beside it, or in a study of images, `z` is the user's own."""
    point = COORDINATES[kind if "x" in columns else "image"]
    return [role for role in ("mask", *BOX_ROLES, *point) if role in columns]


def crop_centre(cells: dict[str, str], crop: CropOn | None) -> tuple[str, ...]:
    """The cells that place a row's crop, with each number in one spelling, as they go into its id."""
    texts = [cells[role] for role in CROP_ROLES.get(crop or "", ()) if cells.get(role)]
    if crop == "point":
        with suppress(ValueError):  # `read_mark` says what is wrong
            return tuple(f"{_number(text):.10g}" for text in texts)
    return tuple(texts)


def read_mark(row: int, cells: dict[str, str], folder: Path, kind: Kind, crop: CropOn | None) -> Mark | None:
    mask = locate(cells["mask"], folder) if cells.get("mask") else None
    if mask and not os.path.exists(mask):  # noqa: PTH110 (Path.exists raises on an overlong name)
        raise InputError(f"the mask {cells['mask']!r} does not exist (looked for {mask})")
    point = _coordinates(cells, COORDINATES[kind]) if cells.get("x") or cells.get("y") else ()
    if kind == "volume" and (boxed := [role for role in BOX_ROLES if cells.get(role)]):
        raise InputError(f"a volume's mark is a mask, or x, y and z; rename or remove the columns {boxed}")
    box = _box(cells, point) if kind == "image" else ()
    if crop and not (mask if crop == "mask" else point or box):
        needed = "a mask" if crop == "mask" else ", ".join(COORDINATES[kind])
        raise InputError(f"`crop: {crop}` needs {needed} in every row, whatever its class, and this row has none")
    return Mark(row, mask, box, point) if mask or box or point else None


def _box(cells: dict[str, str], point: tuple[float, ...]) -> tuple[float, ...]:
    """From two corners, or from the top left one with a width and a height."""
    sides = [next((name for name in cells if known.fullmatch(header_key(name))), "") for known in SIDE_HEADERS]
    has_sides = all(cells.get(name) for name in sides)
    if has_sides and "x_max" not in cells and "y_max" not in cells and (corner := _coordinates(cells, BOX_ROLES[:2])):
        width, height = _coordinates(cells, tuple(sides))
        box: tuple[float, ...] = (*corner, corner[0] + width, corner[1] + height)
    else:
        box = _coordinates(cells, BOX_ROLES)
    if point and has_sides and not box:
        raise InputError(
            f"x and y stand beside {' and '.join(sides)}, so they may be a box's corner or its centre. If they are its "
            "top left corner, add `columns: {x_min: x, y_min: y}` under `data`; if they are a point, rename the "
            "other two columns"
        )
    if box and (box[0] >= box[2] or box[1] >= box[3]):
        raise InputError(f"the box {box} has no area; x_min and y_min must be below x_max and y_max")
    return box


def _coordinates(cells: dict[str, str], roles: tuple[str, ...]) -> tuple[float, ...]:
    texts = [cells.get(role, "") for role in roles]
    if not any(texts):
        return ()
    try:
        numbers = tuple(map(_number, texts))
    except ValueError:
        numbers = (math.nan,)
    if not all(map(math.isfinite, numbers)):
        raise InputError(f"{', '.join(roles)} must all be numbers or all be empty, but they are {texts}")
    return numbers


def _number(text: str) -> float:
    return float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
