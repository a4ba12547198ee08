"""The text of a first study file, with a comment on each choice."""

import json
import re
import textwrap
from collections.abc import Mapping, Sequence

import numpy as np

from data_prep.settings import Kind
from data_prep.survey.proposal import Proposal, Setting
from orchestrator.study.first_methods import PAPER_METHODS, Design

MOST_OUTLIERS, MOST_OFFERED = 10, 60
COMMENT_COLUMN, LINE_LENGTH = 36, 110
NAME = re.compile(r"[A-Za-z_][\w.+-]*", re.ASCII)
RESERVED = ("null", "true", "false", "yes", "no", "on", "off", "y", "n")  # to some reader of YAML
ABOUT_METHODS = {
    "clinical": "the manifest's columns alone",
    "frozen": "a pretrained model, left as it is, under a linear head",
    "network": "a network trained on your scans",
    "ensemble": "the others combined, with no more training",
}
ABOUT_SETTINGS = {
    "symmetries": "must be none if a mirrored or turned sample could have another label",
    "ensemble": "so many networks are trained, and averaged",
}
WHOLE_HEADS = """\
  # For whole heads, name a template and the regions to crop, in its RAS mm. Then set `size: 32` and no `spacing`.
  # template: template.nii.gz
  # regions:
  #   left:  {min: [-51, 36, -88], max: [-5, 91, -31]}
  #   right: {min: [2, 36, -88], max: [48, 91, -31], mirror: true}
"""


def data_text(about_table: list[Setting], proposal: Proposal) -> str:
    """Outliers go by row, as file names may name people."""
    lines = [_comment(f"The cohort: {proposal.summary}.")] if proposal.summary else []
    lines += ["data:", *map(_line, [*about_table, *proposal.settings])]
    for row, oddities in sorted(proposal.outliers.items())[:MOST_OUTLIERS]:
        lines.append("  " + _comment(f"Outlier in row {row}: {'; '.join(oddities)}."))
    if (more := len(proposal.outliers) - MOST_OUTLIERS) > 0:
        lines.append("  " + _comment(f"And {more:,} more outliers."))
    return "\n".join(lines) + "\n" + WHOLE_HEADS * proposal.may_be_heads


def paper_text(folds: Mapping[str, object], kind: Kind) -> str:
    return f"folds: {_written({**folds, 'refit': True})}\n{PAPER_METHODS[kind]}"


def design_text(design: Design, offered: Sequence[str], sizing: str) -> str:
    """`clinical` and `frozen` share one list of columns, which may start empty."""
    sections = design.sections()
    methods = sections.pop("methods")
    lines = [*_paragraph(sizing, ""), *(f"{name}: {_written(section)}" for name, section in sections.items())]
    lines += ["seed: 0", _remarked("label_fractions: [1.0]", "[0.6, 0.8, 1.0] measures label efficiency")]
    lines.append(_remarked("methods:", "any setting is a value or a range: choice, log, uniform, int"))
    if not (design.columns or offered):
        del methods["clinical"], methods["frozen"]["columns"]
        methods["ensemble"]["of"].remove("clinical")
    for name, settings in methods.items():
        lines.append(_remarked(f"  {name}:", ABOUT_METHODS[name]))
        for key, value in settings.items():
            if key != "columns":
                lines.append(_remarked(f"    {key}: {_written(value)}", ABOUT_SETTINGS.get(key, "")))
            elif name == "clinical":
                lines += [
                    *_paragraph(_about_columns(value, offered), "    "),
                    f"    columns: &columns {_written(value)}",
                ]
            else:
                lines.append(_remarked("    columns: *columns", "the list above; remove this line for the scans alone"))
    return "\n".join(lines) + "\n"


def _about_columns(taken: Sequence[str], offered: Sequence[str]) -> str:
    text = "List only what is known before the diagnosis: anything else is a leak that no test can find."
    text += "" if taken else " While the list is empty, this method is left out."
    if offered:
        more = f" and {len(offered) - MOST_OFFERED:,} more" * (len(offered) > MOST_OFFERED)
        text += f" The manifest {'also ' * bool(taken)}has: {', '.join(map(_written, offered[:MOST_OFFERED]))}{more}"
    return text


def _paragraph(text: str, indent: str) -> list[str]:
    lines = textwrap.wrap(text, LINE_LENGTH - len(indent), break_long_words=False, break_on_hyphens=False)
    return [indent + _comment(line) for line in lines]


def _line(setting: Setting) -> str:
    return _remarked(f"  {'' if setting.is_set else '# '}{setting.key}: {_written(setting.value)}", setting.reason)


def _remarked(text: str, remark: str) -> str:
    return f"{text:<{COMMENT_COLUMN}} {_comment(remark)}" if remark else text


def _written(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_written(own)}" for key, own in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_written, value))}]"
    if isinstance(value, float):
        return np.format_float_positional(value, 6, fractional=False, trim="-")
    if isinstance(value, str) and NAME.fullmatch(value) and value.lower() not in RESERVED:
        return value
    return json.dumps(value, ensure_ascii=isinstance(value, str) and not value.isprintable())


def _comment(text: str) -> str:
    return "# " + "".join(letter if letter.isprintable() else " " for letter in text)
