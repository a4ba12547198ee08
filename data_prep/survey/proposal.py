"""The `data` settings that suit a cohort, each with its reason, and the files that are unlike the rest."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from data_prep.errors import InputError
from data_prep.manifest.headers import header_key
from data_prep.manifest.locating import locate
from data_prep.qc.outliers import dimensions, has_unusual_lengths
from data_prep.settings import AXES, DEFAULT_SIZES, Kind
from data_prep.survey.columns import FileColumns
from data_prep.survey.geometry import field_holding, fitted, usual_spacing
from data_prep.survey.intensity import intensity_for
from data_prep.survey.measures import Measures, commonest

CROP_VOXELS, SCAN_VOXELS, PICTURE_EDGE = 36**3, 64**3, DEFAULT_SIZES["image"]
SMALLEST_PICTURE, CROP_EDGE = 96, 224  # the least that the usual pretrained networks take, and their own size
LESION_MARGIN = 1.25
SMALL_LESION = 0.15  # the share of its picture that the median lesion's box takes
HELD_LESIONS = 0.75  # in a picture's crop: room for the largest would shrink all the others
AROUND_A_POINT = 48.0  # mm
HEAD = 100  # mm along every axis
RARE = 0.1


@dataclass(frozen=True)
class Setting:
    key: str
    value: object
    reason: str
    is_set: bool = True  # else it is only offered


@dataclass
class Proposal:
    kind: Kind = "volume"
    summary: str = ""
    settings: list[Setting] = field(default_factory=list)
    outliers: dict[int, list[str]] = field(default_factory=dict)  # by row
    may_be_heads: bool = False

    def value(self, key: str) -> object:
        return next((setting.value for setting in self.settings if setting.key == key and setting.is_set), None)

    def add(self, key: str, value: object, reason: str, *, is_set: bool = True) -> None:
        if key in ("size", "spacing") and isinstance(value, list) and len(set(value)) == 1:
            value = value[0]
        self.settings.append(Setting(key, value, reason, is_set))


def propose(table: pd.DataFrame, columns: FileColumns, folder: Path, crop: bool | None = None) -> Proposal:
    """Of the table, only the columns of files and of points are read, and whether it has a `region`.

    `crop` says whether to cut samples around their rows' marks, where the user has decided that.
    """
    proposal = Proposal()
    several = len(columns.scans) > 1
    channels = [
        Measures(_files(table[header], folder), proposal.outliers, f"{header}: " * several) for header in columns.scans
    ]
    if several:
        proposal.add("channels", columns.scans, "the columns that hold a scan each; the first places the sample")
    elif columns.unused:
        proposal.add("channels", columns.scans + columns.unused, "to use the other scans too", is_set=False)
    if not channels or not channels[0].headers:
        return proposal
    first = channels[0]
    proposal.kind, proposal.summary = first.kind, _summary(first)
    for measures in channels:
        _note_odd_headers(measures)

    centres: dict[int, np.ndarray] = {}
    around = None
    if first.kind == "image":
        masks = table[columns.mask] if columns.mask else pd.Series("", table.index)
        if not _for_crops_of_pictures(proposal, first, masks, folder, crop):
            _for_whole_pictures(proposal, first)
    elif "region" in map(header_key, table.columns) and table[columns.scans[0]].duplicated().any():
        proposal.may_be_heads = True
        proposal.add("size", DEFAULT_SIZES["volume"], "voxels along each edge of a region's box")
    else:
        if crop is not False:
            centres, around = _crop(proposal, first, table, columns.mask, folder)
        _for_volumes(proposal, first, around)
    if crop and not proposal.value("crop"):
        raise InputError("A crop needs a mask that marks something in every row. Remove the rows that have none.")

    rules = [
        intensity_for(measures, measures.values(centres, around)) if measures.headers else ("auto", "none was read")
        for measures in channels
    ]
    if several:
        reasons = "; ".join(f"{name}: {reason}" for name, (_, reason) in zip(columns.scans, rules, strict=True))
        proposal.add("intensity", [rule for rule, _ in rules], reasons)
    else:
        proposal.add("intensity", *rules[0])
    return proposal


def _files(cells: pd.Series, folder: Path) -> dict[int, Path]:
    return {row: locate(cell, folder) for row, cell in cells[cells != ""].drop_duplicates().to_dict().items()}


def _summary(measures: Measures) -> str:
    headers = measures.headers.values()
    modalities = Counter(header.modality for header in headers if header.modality)
    tags = f" ({', '.join(f'{count} {name}' for name, count in modalities.most_common())})" if modalities else ""
    shape = dimensions(np.median([header.shape for header in headers], axis=0).round())
    spacings = [header.spacing for header in headers if header.spacing]
    cells = "voxels" if measures.kind == "volume" else "pixels"
    cells += f" of {dimensions(np.median(spacings, axis=0))} mm" if spacings else ""
    return f"{len(headers):,} {measures.kind}s{tags}, with a median of {shape} {cells}"


def _note_odd_headers(measures: Measures) -> None:
    headers = measures.headers
    usual = commonest((header.modality for header in headers.values() if header.modality), None)
    for row, header in headers.items():
        if header.modality and header.modality != usual:
            measures.note(row, f"its modality is {header.modality}, and most are {usual}")
    for name, odd in (
        ("its gantry was tilted", [row for row, header in headers.items() if header.tilt > 1]),
        ("its slices are unevenly spaced", [row for row, header in headers.items() if header.uneven]),
    ):
        for row in odd if len(odd) <= RARE * len(headers) else []:
            measures.note(row, name)
    spacings = {row: np.array(header.spacing) for row, header in headers.items() if header.spacing}
    in_mm = len(spacings) == len(headers)
    extents = {row: np.multiply(header.shape, spacings[row] if in_mm else 1) for row, header in headers.items()}
    for name, lengths, unit in (("spacing", spacings, "mm"), ("extent", extents, "mm" if in_mm else "pixels")):
        if lengths:
            stacked = np.array(list(lengths.values()))
            median = dimensions(np.median(stacked, axis=0))
            for row in np.array(list(lengths))[has_unusual_lengths(stacked)].tolist():
                measures.note(row, f"its {name} is {dimensions(lengths[row])} {unit}, and the median is {median}")


def _crop(
    proposal: Proposal, measures: Measures, table: pd.DataFrame, mask_header: str | None, folder: Path
) -> tuple[dict[int, np.ndarray], np.ndarray | None]:
    """The centres of some crops, and the field that a crop must hold; none where whole scans are better."""
    needs = "so each new scan needs one too"
    if mask_header:
        cells = table[mask_header]
        masks = (
            {} if (cells == "").any() else measures.masks({row: locate(cell, folder) for row, cell in cells.items()})
        )
        if masks and all(masks.values()):
            proposal.add("crop", "mask", f"every row has a mask; it is used at test time, {needs}")
            largest = np.quantile([mask.extent.max() for mask in masks.values() if mask], 0.95)
            centres = {row: mask.centre for row, mask in masks.items() if mask}
            extent = np.quantile([mask.extent for mask in masks.values() if mask], 0.95, axis=0)
            return centres, LESION_MARGIN * np.maximum(extent, largest / 2)
    by_key = table.rename(columns=header_key)
    if {"x", "y", "z"} <= set(by_key):
        points = by_key[["x", "y", "z"]].map(lambda cell: pd.to_numeric(cell.replace(",", "."), errors="coerce"))
        if np.isfinite(points.to_numpy(float)).all():
            proposal.add("crop", "point", f"every row has x, y and z in RAS mm; it is used at test time, {needs}")
            return dict(zip(points.index, points.to_numpy(float), strict=True)), np.full(3, AROUND_A_POINT)
    proposal.add("crop", "mask", "not set, as it needs a mask that marks something in every row", is_set=False)
    return {}, None


def _for_volumes(proposal: Proposal, measures: Measures, around: np.ndarray | None) -> None:
    if around is not None:
        _in_millimetres(proposal, measures, around, "the crop, with room for most lesions", CROP_VOXELS, 4, 8)
        return
    whole = field_holding(_extents(measures))
    proposal.may_be_heads = bool(whole.min() > HEAD)
    _in_millimetres(proposal, measures, whole, "whole scans", SCAN_VOXELS, 4, 8)


def _for_crops_of_pictures(
    proposal: Proposal, measures: Measures, masks: pd.Series, folder: Path, wanted: bool | None
) -> bool:
    """Whether it set a crop, as it does for small lesions. Otherwise it offers one."""
    outlines = measures.outlines({row: locate(cell, folder) for row, cell in masks[masks != ""].items()})
    extents = {row: extent for row, extent in outlines.items() if extent is not None}
    complete = bool(extents) and len(extents) == len(outlines) and (masks != "").all()
    needs = "it is used at test time, so each new picture needs one too"
    if not complete:
        needs = "not set, as it needs a mask that marks something in every row"
    if not extents:
        proposal.add("crop", "mask", needs, is_set=False)
        return False
    headers = measures.headers
    share = np.median([extent.prod() / np.prod(headers[row].shape) for row, extent in extents.items()])
    is_set = bool(complete and (share < SMALL_LESION if wanted is None else wanted))
    proposal.add("crop", "mask", f"the usual lesion's box is {share:.0%} of its picture; {needs}", is_set=is_set)

    in_mm = all(header.spacing for header in headers.values())
    pixels = {row: np.array(header.spacing if in_mm else (1, 1)) for row, header in headers.items()}
    edge = LESION_MARGIN * np.quantile([(extent * pixels[row]).max() for row, extent in extents.items()], HELD_LESIONS)
    spacing = float(f"{max(np.median(list(pixels.values())), edge / CROP_EDGE):.2g}")
    size = int(np.clip(32 * round(edge / spacing / 32), SMALLEST_PICTURE, CROP_EDGE))
    when = "" if is_set else "with `crop`, in place of the one below: "
    proposal.add("size", size, f"{when}room for most lesions and their borders", is_set=is_set)
    if in_mm or spacing > 1:
        unit = "mm" if in_mm else "the file's pixels"
        proposal.add("spacing", spacing, f"{when}{unit}, the same in every sample", is_set=is_set)
    if is_set and not in_mm and spacing > 1:
        proposal.add("spacing_unit", "pixels", "as not all files say how large a pixel is")
    return is_set


def _for_whole_pictures(proposal: Proposal, measures: Measures) -> None:
    if all(header.spacing for header in measures.headers.values()):
        whole = field_holding(_extents(measures))
        _in_millimetres(proposal, measures, whole, "whole pictures", PICTURE_EDGE**2, 32, SMALLEST_PICTURE)
        return
    shape = np.median([header.shape for header in measures.headers.values()], axis=0)
    shape *= min(1, PICTURE_EDGE / shape.max())
    size = np.maximum(32 * np.rint(shape / 32), SMALLEST_PICTURE).astype(int).tolist()
    proposal.add("size", size, f"height and width: the median picture's, up to {PICTURE_EDGE}; each keeps its shape")
    proposal.add("spacing", 0.1, "not set, as not all files say how large a pixel is", is_set=False)


def _extents(measures: Measures) -> np.ndarray:
    return np.array([np.multiply(header.shape, header.spacing or 1) for header in measures.headers.values()])


def _in_millimetres(
    proposal: Proposal, measures: Measures, needed: np.ndarray, what: str, most_cells: int, step: int, least: int
) -> None:
    own = usual_spacing(np.array([header.spacing for header in measures.headers.values()]))
    size, spacing = fitted(needed, own, most_cells, step, least)
    held = np.multiply(size, spacing)
    proposal.add("size", size, f"along {', '.join(AXES[measures.kind])}: {dimensions(held)} mm, for {what}")
    coarser = f"coarser than the files' {dimensions(own)}, to keep samples small"
    reason = coarser if (spacing > 1.06 * own).any() else "as in the usual file"
    proposal.add("spacing", spacing, f"mm, the same in every sample: {reason}")
    if not proposal.value("crop"):
        for row, extent in zip(measures.headers, _extents(measures), strict=True):
            if (extent > 1.01 * held).any():
                measures.note(row, f"only the middle {dimensions(np.minimum(held, extent))} mm of it fit in a sample")
