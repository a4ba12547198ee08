"""A report's content as a paper: Results that cite numbered tables and figures, and a supplement for the rest."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby

import pandas as pd

from orchestrator.report.content import Content, Picture, Section, Table
from orchestrator.report.wording import listed

# The paper's own tables, with the sentences that cite them. Any other table or figure goes into the supplement.
MAIN_TABLES = {
    "characteristics": "{} describes the patients.",
    "summary": "{} gives the scores.",
    "comparisons": "{} compares each method with the baseline.",
    "label_answers": "{} gives the labels that each method needed, and what more would buy.",
    "thresholds": "{} gives sensitivity, specificity and predictive values.",
    "calibration": "{} gives the calibration.",
    "per_patient": "{} scores each patient as one case.",
    "subgroup_differences": "{} compares the subgroups.",
    "readers": "{} sets the models beside the readers.",
}
# By the starts of their names.
MAIN_FIGURES = ("overview", "roc", "precision-recall", "label-eff", "confusion", "calibration", "decision", "readers")
MOST_MAIN_ROWS = 30
HEADINGS = {Section.DATA: "Patients", Section.RESULTS: "Performance"}  # these come first


@dataclass(frozen=True)
class Figure:
    title: str
    caption: str
    panels: list[Picture]


@dataclass(frozen=True)
class Exhibit:
    label: str  # such as "Table S2"
    shows: Table | Figure


@dataclass(frozen=True)
class Part:
    """One heading of the Results."""

    heading: str
    paragraphs: list[str]
    exhibits: list[Exhibit]


class Draft:
    """Tables and figures are numbered in the order that the text first cites them."""

    def __init__(self, content: Content) -> None:
        self.supplement: list[Exhibit] = []
        self._content, self._numbers = content, Counter[str]()
        self.methods = {heading: list(texts) for heading, texts in content.account.paragraphs.items()}
        details = [self._cite(table, main=False) for table in _account_tables(content)]
        self.methods[list(self.methods)[-1]].append(_pointer(details))
        parts = map(self._part, dict.fromkeys([*HEADINGS, *Section]))
        self.results = [part for part in parts if part.paragraphs]

    def _part(self, section: Section) -> Part:
        content = self._content
        paragraphs = [content.headline] if section == Section.RESULTS else []
        main, further = list[Exhibit](), list[Exhibit]()
        for name, table in content.tables.items():
            if table.section == section and not table.shown.empty:
                is_main = name in MAIN_TABLES and (len(table.shown) <= MOST_MAIN_ROWS or section in HEADINGS)
                exhibit = self._cite(table, main=is_main)
                if is_main:
                    main.append(exhibit)
                    paragraphs.append(f"{table.finding} {MAIN_TABLES[name].format(exhibit.label)}".strip())
                elif table.finding:
                    paragraphs.append(f"{table.finding.removesuffix('.')} ({exhibit.label}).")
                else:
                    further.append(exhibit)
        last = []
        for figure in _figures(content, section):
            exhibit = self._cite(figure, main=(is_main := figure.panels[0].name.startswith(MAIN_FIGURES)))
            (main if is_main else further).append(exhibit)
            last += [f"{exhibit.label} shows {_lower(figure.title)}."] if is_main else []
        last += [_pointer(further)] if further else []
        return Part(HEADINGS.get(section, str(section)), _joined([*paragraphs, " ".join(last)]), main)

    def _cite(self, shown: Table | Figure, *, main: bool) -> Exhibit:
        series = f"{'Table' if isinstance(shown, Table) else 'Figure'} {'' if main else 'S'}"
        self._numbers[series] += 1
        exhibit = Exhibit(f"{series}{self._numbers[series]}", shown)
        self.supplement += [] if main else [exhibit]
        return exhibit


def _figures(content: Content, section: Section) -> Iterator[Figure]:
    """Neighbours with one caption are one figure's panels."""
    own = (picture for picture in content.pictures if picture.section == section)
    for caption, alike in groupby(own, lambda picture: picture.caption):
        panels = list(alike)
        first, *others = dict.fromkeys(panel.subject for panel in panels)
        yield Figure(", and ".join([first, *map(_lower, others)]), caption.strip(), panels)


def _account_tables(content: Content) -> Iterator[Table]:
    def table(title: str, caption: str, header: list[str], terms: Mapping[str, str]) -> Table:
        return Table(Section.DATA, title, caption, pd.DataFrame(list(terms.items()), columns=header, dtype=object))

    account = content.account
    if account.methods:
        caption = "As the study ran them, with every default filled in."
        yield table("All settings", caption, ["Method", "Settings"], account.methods)
    yield table("Versions, seed and data", "", ["Item", "Value"], account.facts)
    yield table("Items for the CLAIM and TRIPOD+AI checklists", "", ["Item", "In this study"], account.checklist)


def _pointer(exhibits: list[Exhibit]) -> str:
    return f"The supplement adds {listed([f'{each.label} ({_lower(each.shows.title)})' for each in exhibits])}."


def _joined(texts: list[str]) -> list[str]:
    """A lone short sentence joins the paragraph before it."""
    paragraphs: list[str] = []
    for text in filter(None, texts):
        if paragraphs and min(len(text), len(paragraphs[-1])) < 160:
            paragraphs[-1] += f" {text}"
        else:
            paragraphs.append(text)
    return paragraphs


def _lower(title: str) -> str:
    """For the middle of a sentence. "ROC", "Brier" and "Grad-CAM" keep their capitals."""
    return title if title.startswith("Brier") or not title.split()[0][1:].islower() else title[0].lower() + title[1:]
