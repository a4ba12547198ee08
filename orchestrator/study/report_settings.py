"""The `report` section of a study file."""

from typing import Literal

from pydantic import Field

from data_prep.settings import Section, UserPath


class ReportSettings(Section):
    resamples: int = Field(default=10_000, ge=100, le=100_000)
    margin: float = Field(default=0.02, gt=0, lt=1)  # how far below the full-label baseline is still a match
    subgroups: list[str] = Field(default_factory=list)  # manifest columns
    characteristics: list[str] | None = None  # manifest columns that describe the patients; left out: all safe ones
    target_sensitivity: float | None = Field(default=None, gt=0, le=1)  # left out: the threshold is Youden's
    prevalence: float | None = Field(default=None, gt=0, lt=1)  # for predictive values; left out: the cohort's
    readers: UserPath | None = None
    per_patient: Literal["mean", "max"] | None = None  # how a patient's samples make one score; see docs/statistics.md
    images: bool = False  # put patients' pictures into report.html
