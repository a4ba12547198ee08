"""The `data` section of a study file."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo


def _beside_the_naming_file(path: Path, info: ValidationInfo) -> Path:
    folder = (info.context or {}).get("folder", Path.cwd())
    return (folder / Path(str(path).replace("\\", "/")).expanduser()).resolve()


UserPath = Annotated[Path, AfterValidator(_beside_the_naming_file)]
Role = Literal[
    "path", "label", "patient", "sample", "region", "fold", "mask", "x_min", "y_min", "x_max", "y_max", "x", "y"
]


class Section(BaseModel):
    """A part of a study file. Validate with `context={"folder": ...}` to resolve its paths."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False, validate_default=True
    )


class Region(Section):
    """A box in RAS mm of the template, or one value of the label image."""

    min: tuple[float, float, float] | None = None
    max: tuple[float, float, float] | None = None
    label: int | None = None
    mirror: bool = False


class DataSettings(Section):
    manifest: UserPath
    columns: dict[Role, str] = {}
    one_row_per_patient: bool = False
    positive: str | None = None
    size: int | None = Field(None, ge=8, le=2048)  # 32 for volumes and 512 for images when left out
    template: UserPath | None = None
    region_image: UserPath | None = None
    regions: dict[str, Region] = {}
    exclude: list[str] = []
    cache: UserPath = Path(".nestfold-cache")
