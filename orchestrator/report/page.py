"""report.html and gradcam.html: single files that ask for nothing outside themselves."""

import base64
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from orchestrator.evaluation.cases import Results
from orchestrator.report.account import Account
from orchestrator.report.canvas import Picture
from orchestrator.report.gradcam import Overlay
from orchestrator.report.table import Table, printable

SECTIONS = (
    "Results",
    "Label efficiency",
    "Classes and errors",
    "Thresholds and calibration",
    "Patients and subgroups",
    "Readers",
    "Search and training",
    "Data",
)


def report_page(
    results: Results,
    lead: Sequence[str],
    tables: Sequence[Table],
    pictures: Sequence[Picture],
    account: Account,
    overlays: Sequence[Overlay],
) -> bytes:
    sections = []
    for name in SECTIONS:
        drawn = groupby((picture for picture in pictures if picture.section == name), attrgetter("caption"))
        section = {
            "tables": [table for table in tables if table.section == name and not table.shown.empty],
            "figures": [(caption, list(alike)) for caption, alike in drawn],
        }
        sections += [section | {"name": name}] if any(section.values()) else []
    content = {"lead": lead, "sections": sections, "account": account, "overlays": overlays}
    return _render("report.html.j2", title=account.title, unfinished=results.unfinished, **content)


def gradcam_page(overlays: Sequence[Overlay]) -> bytes:
    return _render("gradcam.html.j2", title="Grad-CAM", overlays=overlays)


def _render(template: str, **content: Any) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
    )
    environment.filters["base64"] = lambda raw: Markup(base64.b64encode(raw).decode())
    return environment.get_template(template).render(**content).encode()
