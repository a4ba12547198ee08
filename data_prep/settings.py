"""The `data` section of a study file, and the part of it that travels with a cohort and a model."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    WrapValidator,
    field_validator,
    model_serializer,
    model_validator,
)

from data_prep.errors import InputError

DEFAULT_SIZES = {"volume": 32, "image": 512}
LARGEST_VOLUME_SIZE = 256
AXES = {"volume": ("R", "A", "S"), "image": ("height", "width")}
USUAL_PERCENTILES = (0.5, 99.5)
ONLY_FOR = {"robust": "volume", "full_range": "image"}
RULE_FORMS = "A rule is {window: [LOW, HIGH]}, {percentiles: [LOW, HIGH]}, minmax, auto, robust or full_range."
Number = TypeVar("Number", int, float)


def _beside_the_naming_file(path: Path, info: ValidationInfo) -> Path:
    folder = (info.context or {}).get("folder", Path.cwd())
    return (folder / Path(str(path).replace("\\", "/")).expanduser()).resolve()


def _expecting(what: str) -> WrapValidator:
    """One plain message, in place of one for each form that a value may take."""

    def validate(given: Any, handler: Callable[[Any], Any]) -> Any:
        try:
            return handler(given)
        except ValidationError:
            raise ValueError(f"expected {what}, or a list with one for each axis, found {given!r}") from None

    return WrapValidator(validate)


Kind = Literal["volume", "image"]
CropOn = Literal["mask", "point"]
Unit = Literal["mm", "pixels"]
_Axes = Field(min_length=2, max_length=3)
_Edge = Annotated[int, Field(ge=2, le=2048)]
_Length = Annotated[float, Field(ge=1e-4, le=1000)]
Size = Annotated[
    Annotated[_Edge, Field(ge=8)] | Annotated[tuple[_Edge, ...], _Axes], _expecting("a whole number from 8 to 2048")
]
Spacing = Annotated[_Length | Annotated[tuple[_Length, ...], _Axes], _expecting("a number of mm from 0.0001 to 1000")]
UserPath = Annotated[Path, AfterValidator(_beside_the_naming_file)]
Role = Literal[
    "path", "label", "patient", "sample", "region", "fold", "mask", "x_min", "y_min", "x_max", "y_max", "x", "y", "z"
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


class Rule(Section):
    """How one channel's values become -1 to 1. It is read and written in the forms of `RULE_FORMS`."""

    name: Literal["auto", "window", "percentiles", "minmax", "robust", "full_range"]
    bounds: tuple[float, float] = USUAL_PERCENTILES  # of a window or of percentiles

    @model_validator(mode="wrap")
    @classmethod
    def _from_its_written_form(cls, given: Any, handler: Callable[[Any], Self]) -> Self:
        fields: Any = given if isinstance(given, Rule) else None
        if isinstance(given, str) and given != "window":
            fields = {"name": given}
        elif isinstance(given, dict) and list(given) in (["window"], ["percentiles"]):
            [(name, bounds)] = given.items()
            fields = {"name": name, "bounds": bounds}
        try:
            rule = handler(fields)
        except ValidationError:
            raise ValueError(f"found {given!r}. {RULE_FORMS}") from None
        low, high = rule.bounds
        if low >= high:
            raise ValueError(f"the {rule.name} [{low:g}, {high:g}] must run from low to high, not as level and width")
        if rule.name == "percentiles" and (low < 0 or high > 100 or high <= 1):
            raise ValueError(f"percentiles run from 0 to 100, as in [0.5, 99.5], found [{low:g}, {high:g}]")
        return rule

    @model_serializer
    def _in_its_written_form(self) -> Any:
        return {self.name: list(self.bounds)} if self.name in ("window", "percentiles") else self.name

    @classmethod
    def window(cls, low: float, high: float) -> Self:
        return cls.model_validate({"window": (low, high)})


AUTO, MINMAX, ROBUST = map(Rule.model_validate, ("auto", "minmax", "robust"))


class DataSettings(Section):
    manifest: UserPath
    columns: dict[Role, str] = {}
    one_row_per_patient: bool = False
    positive: str | None = None
    kind: Kind | None = None  # told from the files' names when left out
    channels: list[str] = Field(default=[], max_length=16)  # columns that hold a file each, in place of `path`
    size: Size | None = None  # `DEFAULT_SIZES` when left out
    spacing: Spacing | None = None
    spacing_unit: Unit | None = None  # for images; when left out, mm where the files give them
    stretch: bool = False  # fill the sample with the scan, whatever that does to its shape
    crop: CropOn | None = None
    intensity: tuple[Rule, ...] = (AUTO,)  # one for all channels, or one for each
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

    @model_validator(mode="after")
    def _ways_to_cut_agree(self) -> Self:
        if self.crop and self.template:
            raise ValueError(f"`crop: {self.crop}` and `template` are two ways to place a crop: keep one")
        if self.stretch and (self.spacing or self.crop):
            raise ValueError("`stretch` sets a voxel's size from each scan's, so it cannot go with `spacing` or `crop`")
        if self.channels and "path" in self.columns:
            raise ValueError("`channels` names the columns that hold files, so `columns` cannot give a `path`")
        if len({name.strip().casefold() for name in self.channels}) < len(self.channels):
            raise ValueError(f"the channels {self.channels} must differ in more than case")
        return self

    @field_validator("intensity", mode="before")
    @classmethod
    def _rules_in_order_of_the_channels(cls, given: Any, info: ValidationInfo) -> Any:
        channels = info.data.get("channels", [])
        if isinstance(given, dict) and set(given) & set(channels):
            if set(given) != set(channels):
                raise ValueError(f"give one rule, or one for each of the channels {channels}, not for {list(given)}")
            return [given[name] for name in channels]
        rules = given if isinstance(given, list | tuple) else [given]
        if len(rules) not in (1, len(channels) or 1):
            raise ValueError(f"give one rule, or one for each channel, found {given!r}. {RULE_FORMS}")
        return rules

    def preprocessing(self, kind: Kind, boxes: dict[str, Region] | None = None) -> "Preprocessing":
        """`boxes` are the regions, once those with a label have been measured."""
        size = self.size or DEFAULT_SIZES[kind]
        for key, given in (("size", size), ("spacing", self.spacing)):
            if isinstance(given, tuple) and len(given) != len(AXES[kind]):
                raise InputError(
                    f"`{key}` is {list(given)}, and the files are {kind}s: give one number, or one for each of "
                    f"{', '.join(AXES[kind])}."
                )
        if kind == "volume" and math.prod(_for_each_axis(size, kind)) > LARGEST_VOLUME_SIZE**3:
            raise InputError(f"`size` is {size}; the limit for volumes is {LARGEST_VOLUME_SIZE} cubed voxels in all.")
        if foreign := [rule.name for rule in self.intensity if ONLY_FOR.get(rule.name, kind) != kind]:
            raise InputError(f"`intensity` is {foreign[0]}, which is not for {kind}s. {RULE_FORMS}")
        if kind == "volume" and self.spacing_unit == "pixels":
            raise InputError("`spacing_unit: pixels` is for images; a volume's `spacing` is in mm.")
        spacing = self.spacing or (1.0 if self.crop and kind == "volume" else None)
        return Preprocessing(
            kind=kind,
            size=size,
            spacing=_for_each_axis(spacing, kind) if spacing else None,
            spacing_unit=self.spacing_unit,
            stretch=self.stretch,
            crop=self.crop,
            channels=self.channels,
            intensity=self.intensity * (len(self.channels) // len(self.intensity) or 1),
            min_match=self.min_match if self.template else None,
            min_coverage=self.min_coverage
            if kind == "volume" and (self.template or self.crop or self.channels)
            else None,
            regions=boxes,
        )


class Preprocessing(Section):
    """The settings that decide a sample's pixels, under their names in `DataSettings`, with no path left.

    What is left out means what it meant in format 1, which stretched every scan and had one rule for each kind.
    """

    kind: Kind
    size: Size
    spacing: tuple[float, ...] | None = None
    spacing_unit: Unit | None = None
    stretch: bool = True
    crop: CropOn | None = None
    channels: list[str] = []
    intensity: tuple[Rule, ...] = ()  # one for each file of a sample
    min_match: float | None = None
    min_coverage: float | None = None
    regions: dict[str, Region] | None = None  # all as boxes

    @field_validator("intensity", mode="before")
    @classmethod
    def _format_1_had_one_rule(cls, given: Any, info: ValidationInfo) -> Any:
        return given or ["minmax" if info.data.get("kind") == "volume" else "full_range"]

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one channel of a sample."""
        return _for_each_axis(self.size, self.kind)

    @property
    def proportions(self) -> tuple[float, ...]:
        """A voxel's edges, for turning a sample without distorting it. Empty where they are, or pass for, equal."""
        edges = self.spacing or ()
        if self.regions and not self.spacing and not self.stretch:
            boxes = [(box.min, box.max) for box in self.regions.values() if box.min and box.max]
            edges = tuple(sum(high[i] - low[i] for low, high in boxes) / self.shape[i] for i in range(3))
        return tuple(round(edge / min(edges), 3) for edge in edges) if len(set(edges)) > 1 else ()

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in self.model_dump(mode="json").items() if value not in (None, [])}


def _for_each_axis(given: Number | tuple[Number, ...], kind: Kind) -> tuple[Number, ...]:
    return given if isinstance(given, tuple) else (given,) * len(AXES[kind])
