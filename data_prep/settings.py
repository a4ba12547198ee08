"""The `data` section of a study file, and the part of it that travels with a cohort and a model."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, model_validator

from data_prep.errors import InputError

DEFAULT_SIZES = {"volume": 32, "image": 512}
LARGEST_VOLUME_SIZE = 256


def _beside_the_naming_file(path: Path, info: ValidationInfo) -> Path:
    folder = (info.context or {}).get("folder", Path.cwd())
    return (folder / Path(str(path).replace("\\", "/")).expanduser()).resolve()


Kind = Literal["volume", "image"]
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

    @model_validator(mode="after")
    def _is_a_box_or_a_label(self) -> Self:
        by_label = self.label is not None
        if (self.min is None, self.max is None) != (by_label, by_label):
            raise ValueError("give a region either `min` and `max`, or `label`")
        if self.min and self.max and any(low >= high for low, high in zip(self.min, self.max, strict=True)):
            raise ValueError(f"min {list(self.min)} must be below max {list(self.max)} on every axis")
        return self


class DataSettings(Section):
    manifest: UserPath
    columns: dict[Role, str] = {}
    one_row_per_patient: bool = False
    positive: str | None = None
    kind: Kind | None = None  # told from the files' names when left out
    size: int | None = Field(default=None, ge=8, le=2048)  # `DEFAULT_SIZES` when left out
    template: UserPath | None = None
    region_image: UserPath | None = None
    regions: dict[str, Region] = {}
    min_match: float = Field(default=0.35, ge=0, le=1)  # below this correlation, a registration has failed
    min_coverage: float = Field(default=0.5, gt=0, le=1)  # the share of a crop that must lie inside its scan
    exclude: list[str] = []
    near_copies: Literal["group", "ignore"] = "group"
    cache: UserPath = Path(".nestfold-cache")

    @model_validator(mode="after")
    def _regions_fit_the_template(self) -> Self:
        if bool(self.regions) != (self.template is not None):
            raise ValueError("`template` and `regions` go together: give both, or neither if the files are crops")
        if any(region.label is not None for region in self.regions.values()) != (self.region_image is not None):
            raise ValueError("`region_image` and regions with a `label` go together: give both or neither")
        if len({name.strip().casefold() for name in self.regions}) < len(self.regions):
            raise ValueError(f"the regions {list(self.regions)} must differ in more than case")
        return self

    def size_for(self, kind: Kind) -> int:
        size = self.size or DEFAULT_SIZES[kind]
        if kind == "volume" and size > LARGEST_VOLUME_SIZE:
            raise InputError(f"`size` is {size}; the limit for volumes is {LARGEST_VOLUME_SIZE}.")
        return size


class Preprocessing(Section):
    """The settings that decide a sample's pixels, under their names in `DataSettings`, with no default or path left."""

    kind: Kind
    size: int
    # Set for a study with a template only.
    min_match: float | None = None
    min_coverage: float | None = None
    regions: dict[str, Region] | None = None  # all as boxes

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in self.model_dump(mode="json").items() if value is not None}
