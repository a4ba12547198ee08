"""Gathering a volume slice by slice, so that it is in memory once, and in a small number type."""

import math
from collections.abc import Iterable

import numpy as np

from data_prep.errors import InputError
from data_prep.memory_budget import Reserve

FLOAT = np.dtype(np.float32)
PLANE_BYTES_A_VOXEL = 40  # while a slice is decoded and scaled, in float64


def number_type(stored: np.dtype, scalings: Iterable[tuple[float, float]] = ()) -> np.dtype:
    """The type that is likely to hold the real values, given the header's slopes and intercepts."""
    applied = set(scalings) - {(1, 0)}
    if stored.kind == "f" or stored.itemsize > 2 or any(number % 1 for pair in applied for number in pair):
        return FLOAT
    return np.dtype(np.int16) if applied else stored.newbyteorder("=")


def gather(
    planes: Iterable[tuple[int, np.ndarray]], shape: tuple[int, ...], likely_type: np.dtype, reserve: Reserve
) -> np.ndarray:
    """Each plane comes with its index along the last axis. What is not a number takes the lowest value."""
    needed = math.prod(shape) * likely_type.itemsize + math.prod(shape[:2]) * PLANE_BYTES_A_VOXEL
    reserve(needed)
    voxels = np.zeros(shape, likely_type, order="F")
    for index, plane in planes:
        if voxels.dtype != FLOAT and not _holds(voxels.dtype, plane):
            reserve(needed + voxels.size * FLOAT.itemsize)
            voxels = voxels.astype(FLOAT)
        with np.errstate(over="ignore"):
            voxels[..., index] = plane
    if voxels.dtype == FLOAT:
        _fill_holes(voxels)
    return voxels


def _fill_holes(voxels: np.ndarray) -> None:
    if with_holes := [plane for plane in voxels.T if not np.isfinite(plane).all()]:
        lowest = min(plane.min(where=np.isfinite(plane), initial=np.inf) for plane in voxels.T)
        if lowest == np.inf:
            raise InputError("none of its voxels is a number")
        for plane in with_holes:
            plane[~np.isfinite(plane)] = lowest


def _holds(whole_type: np.dtype, plane: np.ndarray) -> bool:
    limits = np.iinfo(whole_type)
    return np.can_cast(plane.dtype, whole_type) or bool(limits.min <= plane.min() and plane.max() <= limits.max)
