"""report.html, gradcam.html and review.html: single files that ask for nothing outside themselves."""

import base64
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from orchestrator.report.content import Content, Overlay, Section
from orchestrator.report.wording import printable


def report_page(content: Content, *, images: bool) -> bytes:
    sections = []
    for name in Section:
        drawn = groupby((picture for picture in content.pictures if picture.section == name), attrgetter("caption"))
        section = {
            "tables": [table for table in content.readable_tables if table.section == name],
            "figures": [(caption, list(alike)) for caption, alike in drawn],
        }
        sections += [section | {"name": name}] if any(section.values()) else []
    return _render(
        "report.html.j2",
        title=content.account.title,
        unfinished=content.unfinished,
        lead=content.lead,
        sections=sections,
        account=content.account,
        overlays=content.overlays if images else [],
    )


def gradcam_page(overlays: Sequence[Overlay]) -> bytes:
    return _render("gradcam.html.j2", title="Grad-CAM", overlays=overlays)


def review_page(**variables: Any) -> bytes:
    return _render("review.html.j2", title="Data to review", **variables)


def _render(template: str, **variables: Any) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
    )
    environment.filters["base64"] = lambda raw: Markup(base64.b64encode(raw).decode())
    return environment.get_template(template).render(**variables).encode()
