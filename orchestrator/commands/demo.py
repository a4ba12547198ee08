"""`demo`: synthetic cohorts, and small studies of them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from data_prep.errors import InputError
from data_prep.owned_folder import OwnedFolder
from data_prep.phantoms import write_endoscopy_cohort, write_sinus_cohort
from orchestrator.commands.prepare import claim_run_folder
from orchestrator.commands.run import run_study
from orchestrator.observer import Observer
from orchestrator.report.output import Report
from orchestrator.storage.run_folder import RunFolder
from orchestrator.study.reading import load_study, write_study

MARK = "nestfold demo"  # how a second demo knows its own study file
NOTE = f"Synthetic phantoms from the {MARK}. These scores say nothing about real patients."

_SINUS = {"recipe": "contrastive", "depth": 10, "width": 8, "epochs": 10, "batch_size": 16, "lr": {"log": [3e-4, 1e-2]}}
_ENDOSCOPY = {"recipe": "curriculum", "model": "test_resnet", "pretrained": False, "batch_size": 16, "lr": 3e-3}


@dataclass(frozen=True)
class Demo:
    write_cohort: Callable[[Path, int, int], dict[str, Any]]
    patients: int
    sections: dict[str, object]  # of its study file, but for `data`


DEMOS = {
    "mri": Demo(
        write_sinus_cohort,
        80,
        {
            "folds": {"outer": 4},
            "label_fractions": [0.6, 1.0],
            "search": {"candidates": 4},
            "methods": {
                "cross_entropy": {**_SINUS, "loss": "ce"},
                "supcon_ce": {**_SINUS, "loss": "supcon+ce", "temperature": {"log": [0.05, 0.5]}},
            },
        },
    ),
    "endoscopy": Demo(
        write_endoscopy_cohort,
        60,
        {
            "folds": {"outer": 3},
            "search": {"validate_fixed": False},
            "methods": {
                "whole_images": {**_ENDOSCOPY, "patch_epochs": 0, "epochs": 8, "finetune": "all"},
                "curriculum": {**_ENDOSCOPY, "patch_size": 48, "patch_epochs": 6, "epochs": 4, "finetune": "head"},
            },
        },
    ),
}


def run_demo(name: str, folder: Path, observer: Observer, workers: int | None) -> Report:
    claim_run_folder(RunFolder(folder / "run"), [])
    return run_study(load_study(write_demo(name, folder)), folder / "run", observer, workers, address=None)


def write_demo(name: str, folder: Path) -> Path:
    """The demo's study file, written with its cohort unless it is there from last time."""
    study_file = folder / "study.yaml"
    if study_file.exists():
        if MARK not in study_file.read_text(encoding="utf-8", errors="replace"):
            raise InputError(f"{study_file} is not the demo's. Choose another --out.")
        return study_file
    demo, files = DEMOS[name], OwnedFolder.for_new_files(folder)
    files.claim([study_file.name], folders=["cohort"])
    with files.staging() as staging:
        data = demo.write_cohort(staging / "cohort", demo.patients, 0)
        data |= {key: f"cohort/{data[key]}" for key in ("manifest", "template") if key in data}
        write_study({"note": NOTE, "data": data, **demo.sections}, staging / study_file.name)
        files.move_in(staging, last=study_file.name)
    return study_file
