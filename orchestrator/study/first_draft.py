"""The text of a first study file, with a comment on each choice."""

import json

import numpy as np

from data_prep.survey.proposal import Proposal, Setting

MOST_OUTLIERS = 10
COMMENT_COLUMN = 36
RESERVED = ("null", "true", "false", "yes", "no", "on", "off", "y", "n")  # to some reader of YAML
VOLUME_METHODS = """\
  cross_entropy: &shared       # any setting is a value or a range: choice, log, uniform, int
    recipe: contrastive
    loss: ce
    depth: 18
    width: 64
    epochs: 200
    batch_size: {choice: [32, 64, 128]}
    lr: {log: [1e-5, 1e-2]}
  supcon_ce:
    <<: *shared
    loss: supcon+ce
    temperature: {log: [0.03, 0.5]}
"""
IMAGE_METHODS = """\
  whole_images: &shared        # any setting is a value or a range: choice, log, uniform, int
    recipe: curriculum
    model: inception_resnet_v2
    patch_epochs: 0
    finetune: all
    epochs: 25
    lr: {log: [1e-5, 1e-2]}
  curriculum:
    <<: *shared
    patch_epochs: 25
    patch_size: PATCH_SIZE
    finetune: head
"""
WHOLE_HEADS = """\
  # For whole heads, name a template and the regions to crop, in its RAS mm. Then set `size: 32` and no `spacing`.
  # template: template.nii.gz
  # regions:
  #   left:  {min: [-51, 36, -88], max: [-5, 91, -31]}
  #   right: {min: [2, 36, -88], max: [48, 91, -31], mirror: true}
"""


def draft(about_table: list[Setting], proposal: Proposal, outer: int | None) -> str:
    """`outer` is None where the manifest has its own folds. Outliers go by row, as file names may name people."""
    lines = [_comment(f"The cohort: {proposal.summary}.")] if proposal.summary else []
    lines += ["data:", *map(_line, [*about_table, *proposal.settings])]
    for row, oddities in sorted(proposal.outliers.items())[:MOST_OUTLIERS]:
        lines.append("  " + _comment(f"Outlier in row {row}: {'; '.join(oddities)}."))
    if (more := len(proposal.outliers) - MOST_OUTLIERS) > 0:
        lines.append("  " + _comment(f"And {more:,} more outliers."))
    methods = VOLUME_METHODS
    if proposal.kind == "image":
        methods = IMAGE_METHODS.replace("PATCH_SIZE", str(np.array(proposal.value("size")).min() // 2))
    return (
        "\n".join(lines) + "\n"
        f"{WHOLE_HEADS * proposal.may_be_heads}"
        f"folds: {{{f'outer: {outer}, ' if outer else ''}inner: shared, repeats: 1}}\n"
        "seed: 0\n"
        "label_fractions: [1.0]   # [0.6, 0.8, 1.0] measures label efficiency\n"
        "search: {candidates: 16, metric: auroc, halving: true}\n"
        f"methods:\n{methods}"
    )


def _line(setting: Setting) -> str:
    text = f"  {'' if setting.is_set else '# '}{setting.key}: {_written(setting.value)}"
    return f"{text:<{COMMENT_COLUMN}} {_comment(setting.reason)}" if setting.reason else text


def _written(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_written(own)}" for key, own in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_written, value))}]"
    if isinstance(value, float):
        return f"{value:g}"
    if isinstance(value, str) and value.isascii() and value.isidentifier() and value.lower() not in RESERVED:
        return value
    return json.dumps(value, ensure_ascii=isinstance(value, str) and not value.isprintable())


def _comment(text: str) -> str:
    return "# " + "".join(letter if letter.isprintable() else " " for letter in text)
