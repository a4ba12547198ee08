"""`init`: a first study file for a manifest, or for a folder of class folders."""

import json
import os
from collections import Counter
from pathlib import Path

from data_prep.errors import InputError
from data_prep.manifest.discover import manifest_from_folders
from data_prep.manifest.headers import header_key
from data_prep.manifest.marks import locate
from data_prep.manifest.naming import label_key
from data_prep.manifest.table import read_table
from data_prep.readers.formats import kind_of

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
    finetune: head
"""
WHOLE_HEADS = """\
  # For whole heads, name a template and the regions to crop, in its RAS mm. Without them, files are crops already.
  # template: template.nii.gz
  # regions:
  #   left:  {min: [-51, 36, -88], max: [-5, 91, -31]}
  #   right: {min: [2, 36, -88], max: [48, 91, -31], mirror: true}
"""


def start_study(source: Path, out: Path, patient_pattern: str | None) -> list[str]:
    """Write the file, and return what the user still has to settle in it."""
    if out.exists():
        raise InputError(f"{out} exists already, and is never overwritten. Choose another --out.")
    if not source.exists():
        raise InputError(f"There is no file or folder {source}.")
    manifest = source
    if source.is_dir():
        manifest = out.with_name("manifest.csv")
        manifest_from_folders(source, manifest, patient_pattern)
    elif patient_pattern:
        raise InputError("--patient-pattern is for a folder of class folders. A manifest has its own patient column.")
    table = read_table(manifest).rename(columns=header_key)
    paths = table["path"] if "path" in table else table.iloc[:1].to_numpy().ravel()
    images = any(kind_of(locate(path, manifest.parent)) == "image" for path in list(paths)[:100] if path)

    data = f"  manifest: {_quoted(Path(os.path.relpath(manifest.absolute(), out.absolute().parent)).as_posix())}\n"
    to_do = []
    if missing := [role for role in ("path", "label", "patient") if role not in table]:
        data += f"  # columns: {{{', '.join(f'{role}: HEADER' for role in missing)}}}\n"
        to_do.append(f"say under `columns` which column holds the {' and the '.join(missing)}")
    if "patient" in missing:
        data += "  one_row_per_patient: false   # set it to true only if no patient has two files\n"
        to_do[-1] += ", or set `one_row_per_patient`"
    labels = Counter(map(label_key, filter(None, table["label"]))) if "label" in table else Counter()
    if len(labels) == 2:
        rarer = next(label for label in table["label"] if label_key(label) == labels.most_common()[-1][0])
        data += f"  positive: {_quoted(rarer.strip())}   # the class that AUPRC and sensitivity refer to\n"
        to_do.append(f"confirm that `positive` is {rarer.strip()}, the rarer class")
    data += "  size: 512\n" if images else f"  size: 32\n{WHOLE_HEADS}"
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(
        f"data:\n{data}"
        f"folds: {{{'' if 'fold' in table else 'outer: 5, '}inner: shared, repeats: 1}}\n"
        "seed: 0\n"
        "label_fractions: [1.0]   # [0.6, 0.8, 1.0] measures label efficiency\n"
        "search: {candidates: 16, metric: auroc, halving: true}\n"
        f"methods:\n{IMAGE_METHODS if images else VOLUME_METHODS}",
        encoding="utf-8",
    )
    return to_do


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
