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

# With no download, the frozen encoder has random weights.
_FROZEN = {"recipe": "probe", "model": "test_resnet", "pretrained": False, "size": 64}
_ENSEMBLE = {"recipe": "ensemble", "of": ["clinical", "frozen_random", "network"]}
_QUICK = {"folds": {"outer": 4}, "report": {"resamples": 2000}}
_SINUS = {"depth": 10, "width": 8, "epochs": 10, "batch_size": 16}
_ENDOSCOPY = {"model": "test_resnet", "pretrained": False, "batch_size": 16, "lr": 3e-3}


@dataclass(frozen=True)
class Demo:
    write_cohort: Callable[[Path, int, int], dict[str, Any]]
    patients: int
    sections: dict[str, object]  # of its study file, but for `data`


DEMOS = {
    "mri": Demo(
        write_sinus_cohort,
        48,
        {
            **_QUICK,
            "methods": {
                "clinical": {"recipe": "table", "columns": ["age", "pain"]},
                "frozen_random": _FROZEN,
                "network": {"recipe": "finetune", **_SINUS},
                "supcon_ce": {"recipe": "contrastive", **_SINUS, "loss": "supcon+ce", "lr": 3e-3},
                "ensemble": _ENSEMBLE,
            },
        },
    ),
    "endoscopy": Demo(
        write_endoscopy_cohort,
        36,
        {
            **_QUICK,
            "methods": {
                "clinical": {"recipe": "table", "columns": ["age"]},
                "frozen_random": _FROZEN,
                "network": {"recipe": "finetune", **_ENDOSCOPY, "input_size": 48, "epochs": 8},
                "curriculum": {"recipe": "curriculum", **_ENDOSCOPY, "patch_size": 32, "patch_epochs": 2},
                "ensemble": _ENSEMBLE,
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
