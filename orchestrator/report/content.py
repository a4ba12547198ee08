"""All that a report says, ready for any page or export."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import pandas as pd

from orchestrator.evaluation.scored import Tables
from orchestrator.report.wording import printable


class Section(StrEnum):
    """In the order of the page."""

    RESULTS = "Results"
    LABEL_EFFICIENCY = "Label efficiency"
    CLASSES = "Classes and errors"
    CALIBRATION = "Thresholds and calibration"
    PATIENTS = "Patients and subgroups"
    READERS = "Readers"
    TRAINING = "Search and training"
    DATA = "Data"


@dataclass(frozen=True, eq=False)
class Table:
    """A table as people read it."""

    section: Section
    title: str
    caption: str
    shown: pd.DataFrame  # text; a cell's second line is its interval
    folded: bool = False  # closed in the page until clicked
    finding: str = ""  # what it shows, as sentences for a paper's Results

    @cached_property
    def lines(self) -> list[list[str]]:
        """The shown header, then each row."""
        return [list(map(printable, line)) for line in (self.shown.columns, *self.shown.to_numpy())]


@dataclass(frozen=True)
class Picture:
    name: str
    section: Section
    caption: str  # shared by neighbours of one kind, and shown once below them
    title: str
    files: dict[str, bytes]  # by ending: svg, pdf and png
    subject: str = ""  # what its kind of figure is called


@dataclass(frozen=True)
class Overlay:
    method: str
    sample: str
    label: str
    predicted: str
    probability: float
    blank: bool  # the map is zero everywhere
    jpeg: bytes


@dataclass(frozen=True)
class Account:
    """The account of the methods."""

    title: str
    paragraphs: dict[str, list[str]]  # under their headings
    methods: dict[str, str]  # each method's settings
    facts: dict[str, str]
    checklist: dict[str, str]


@dataclass(frozen=True, eq=False)
class Content:
    lead: list[str]  # the headline, then its caveats
    values: Tables  # for CSV, xlsx and Python
    tables: dict[str, Table]  # under the same names, for HTML, Word, LaTeX and Markdown
    pictures: list[Picture]
    overlays: list[Overlay]  # patients' images
    account: Account
    unfinished: bool

    @property
    def headline(self) -> str:
        return printable(self.lead[0])

    @property
    def readable_tables(self) -> list[Table]:
        return [table for table in self.tables.values() if not table.shown.empty]
