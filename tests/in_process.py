"""Whole commands in this process, for tests of what they do to files. Fits are real; Ray and figures are left out."""

from contextlib import contextmanager

import pytest
from typer.testing import CliRunner

from nestfold.cli import app
from orchestrator.execution.runner import SearchRunner
from orchestrator.execution.session import Session
from orchestrator.report import compose
from orchestrator.search.gathering import Chunk
from orchestrator.study.reading import write_study
from tests.cohorts import LINEAR_RECIPE, write_volumes
from trainables.inference.features import encode
from trainables.training.fit import run_fit

LINEAR = {"recipe": "own.py:linear", "epochs": 1}


def work_through(schedule, store):
    """Do a schedule's jobs here, one by one. Return the chunks that were encoded."""
    chunks = []
    while schedule.peek():
        job, pixels = schedule.take(), schedule.maker.cohort.pixels
        if isinstance(job, Chunk):
            of = job.encoding
            schedule.features.collect(job, encode(of.recipe, of.settings, of.pretrained, pixels, job.rows), 0.1)
            chunks.append(job)
        else:
            store.keep(job.key, run_fit(job.request, pixels), 0.1)
            schedule.collect(job)
    return chunks


def train_here(runner, replayed, session, save):
    runner.keep_weights()
    schedule = replayed or runner._schedule("float32")
    try:
        work_through(schedule, runner.store)
    finally:
        save(schedule, None)
    return schedule


@contextmanager
def without_ray_or_figures():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SearchRunner, "_run", train_here)
        patch.setattr(Session, "start_early", lambda *_: None)
        patch.setattr(compose, "all_figures", lambda *_: [])
        yield patch


def command(*arguments):
    """What it printed. A mistake in the input is raised."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


def small_cohort(folder):
    write_volumes(folder, patients=12)
    (folder / "own.py").write_text(LINEAR_RECIPE)
    return folder


def small_study(folder, data=(), report=(), **sections):
    sections = {
        "data": {"manifest": "manifest.csv", "positive": "ill", "size": 8, **dict(data)},
        "report": {"resamples": 100, **dict(report)},
        "methods": {"linear": LINEAR},
        "folds": {"outer": 2, "inner": 2},
        "search": {"validate_fixed": False},
        "precision": "float32",
        **sections,
    }
    write_study(sections, folder / "study.yaml")
    return folder / "study.yaml"


def contents(folder):
    """Each file's bytes and each link's target, by its path within the folder."""
    entries = [entry for entry in folder.rglob("*") if entry.is_symlink() or entry.is_file()]
    return {e.relative_to(folder).as_posix(): e.readlink() if e.is_symlink() else e.read_bytes() for e in entries}
