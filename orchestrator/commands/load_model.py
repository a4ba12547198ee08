"""`load_model`: a saved model as a torch module, with the way from a case's files and cells to its inputs."""

import math
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from data_prep.cohort.prepare import prepare
from data_prep.cohort.preprocessing import load_preprocessing
from data_prep.errors import InputError
from data_prep.manifest.marks import COORDINATES
from data_prep.manifest.samples import read_manifest
from data_prep.manifest.table import write_table
from data_prep.settings import DataSettings
from orchestrator.commands.opened_model import OpenedModel
from orchestrator.search.columns import cells_of
from orchestrator.storage.blend import SMALLEST_PROBABILITY
from trainables.contract.request import RecipeError
from trainables.inference.plain_model import Blend, Model
from trainables.inference.prediction import NetworkModel
from trainables.linear.head import Head
from trainables.linear.module import LinearModel
from trainables.linear.prediction import checked_cells

AnyPath = Path | str
RGB = 3


def load_model(folder: Path, named_recipes: Sequence[str]) -> Model:
    opened = OpenedModel(folder, named_recipes)
    saved, decision = opened.saved, opened.saved.decision
    settings = load_preprocessing(folder.resolve(), manifest=Path("case.csv"), cache=Path("cache"))
    assert settings.kind
    files = len(settings.channels) or 1
    shape = (files * (RGB if settings.kind == "image" else 1), *settings.preprocessing(settings.kind).shape)
    members = [
        LinearModel(fit.recipe, fit.settings, fit.weights, shape, fit.encoder)
        if fit.saved.linear
        else NetworkModel(fit.recipe, fit.settings, len(saved.classes), fit.weights, shape)
        for fit in opened.fits
    ]
    heads = [Head.from_bytes(fit.weights) if fit.saved.linear else None for fit in opened.fits]
    reading = [(fit.variables, head) for fit, head in zip(saved.fits, heads, strict=True) if head and fit.variables]
    return Model(
        members,
        [(head.columns.width if head.columns else 0) if head else None for head in heads],
        Blend([asdict(term) for term in saved.terms], math.log(SMALLEST_PROBABILITY)) if saved.terms else None,
        _CaseReader(settings if saved.reads_scans else None, saved.variables, reading),
        classes=saved.classes,
        positive=saved.positive,
        columns=saved.variables,
        calibration=(decision.slope, decision.intercept or 0.0) if decision else None,
        threshold=decision.threshold if decision else None,
    )


@dataclass(frozen=True)
class _CaseReader:
    """By the steps that `predict` takes, in a scratch folder."""

    settings: DataSettings | None  # None for a model that reads no scans
    variables: list[str]
    heads: list[tuple[list[str], Head]]  # those that read columns, each after its columns

    def __call__(
        self,
        scan: AnyPath | Mapping[str, AnyPath] | Sequence[AnyPath] | None = None,
        *,
        mask: AnyPath | None = None,
        point: Sequence[float] | None = None,
        region: str | None = None,
        columns: Mapping[str, Any] | None = None,
    ) -> tuple[np.ndarray | None, np.ndarray | None]:
        encoded = self._encoded({} if columns is None else dict(columns)) if self.variables else None
        if self.settings is None:
            return None, encoded
        row = _files(scan, self.settings.channels) | _place(self.settings, mask, point, region)
        pixels = _prepared(row, self.settings)
        return pixels, None if encoded is None else encoded.repeat(len(pixels), axis=0)

    def _encoded(self, given: Mapping[str, Any]) -> np.ndarray:
        if not given:
            raise InputError(f"This model reads {self.variables}: give their values as columns={{name: value}}.")
        row = pd.DataFrame([{str(name): "" if pd.isna(cell) else str(cell).strip() for name, cell in given.items()}])
        parts = []
        for variables, head in self.heads:
            try:
                cells = checked_cells(head, variables, cells_of(row, variables, Path("this case")), ["this case"])
            except RecipeError as error:
                raise InputError(str(error)) from error
            assert head.columns and cells is not None
            parts.append(head.columns.inputs(cells))
        return np.hstack(parts)


def _files(scan: AnyPath | Mapping[str, AnyPath] | Sequence[AnyPath] | None, channels: list[str]) -> dict[str, str]:
    names = channels or ["path"]
    if isinstance(scan, Mapping):
        files = [scan[name] for name in names] if set(scan) == set(names) else []
    else:
        files = [scan] if isinstance(scan, Path | str) else list(scan or ())
    if len(files) != len(names):
        needs = f"a file for each of the channels {channels}, in a list or by name" if channels else "one scan"
        raise InputError(f"This model needs {needs}, and was given {scan!r}.")
    return {name: str(Path(file).expanduser().absolute()) for name, file in zip(names, files, strict=True)}


def _place(
    settings: DataSettings, mask: AnyPath | None, point: Sequence[float] | None, region: str | None
) -> dict[str, str]:
    """The cells that say which part of the scan the sample is."""
    if settings.crop == "mask":
        if mask is None:
            raise InputError("This model crops each scan at its mask: give mask=FILE.")
        return {"mask": str(Path(mask).expanduser().absolute())}
    if settings.crop == "point":
        axes = COORDINATES[settings.kind or "volume"]
        if point is None or len(point) != len(axes):
            raise InputError(f"This model crops each scan at a point: give point=({', '.join(axes)}).")
        return dict(zip(axes, map(str, point), strict=True))
    return {"region": region} if region and settings.regions else {}


def _prepared(row: dict[str, str], settings: DataSettings) -> np.ndarray:
    with tempfile.TemporaryDirectory() as scratch:
        write_table(manifest := Path(scratch, "case.csv"), [row])
        settings = settings.model_copy(update={"manifest": manifest, "cache": Path(scratch, "cache")})
        try:
            cohort = prepare(read_manifest(settings, for_prediction=True), settings, Path(scratch, "prepared"))
        except InputError as error:
            raise InputError(str(error).replace(str(manifest), "This case")) from error
        return np.array(cohort.pixels)
