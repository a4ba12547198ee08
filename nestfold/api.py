"""nestfold from a script or a notebook."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from data_prep.errors import InputError
from nestfold.child import call_in_child
from nestfold.display import Display
from orchestrator.storage.run_folder import RunFolder
from orchestrator.storage.tables import read_as_written, table_file
from orchestrator.study.reading import load_study
from orchestrator.study.schema import Study
from trainables.contract.request import RecipeError

if TYPE_CHECKING:
    from orchestrator.report.output import Report
    from trainables.inference.plain_model import Model

AnyPath = Path | str


@dataclass(frozen=True)
class Run:
    """A run folder's results."""

    folder: Path

    @property
    def complete(self) -> bool:
        return RunFolder(self.folder).counts().complete

    @cached_property
    def report(self) -> "Report":
        """`tables` and `figures` by name, the `headline`, and the path of the `html` page."""
        from orchestrator.commands.report import report_run

        return report_run(self.folder, edits_allowed=True)

    @cached_property
    def _tables(self) -> dict[str, pd.DataFrame]:
        from orchestrator.commands.report import report_tables

        return report_tables(self.folder)

    @property
    def summary(self) -> pd.DataFrame:
        return self._tables["summary"]

    @property
    def comparisons(self) -> pd.DataFrame:
        return self._tables["comparisons"]

    @property
    def predictions(self) -> pd.DataFrame:
        return self.read("predictions")

    def read(self, name: str) -> pd.DataFrame:
        """One of the folder's CSV files, such as `folds`, `fits` or `search`, with ids and labels as text."""
        return read_as_written(table_file(self.folder, name))


def open_run(folder: AnyPath) -> Run:
    RunFolder(Path(folder)).counts()
    return Run(Path(folder).resolve())


def check(study: Study | AnyPath, *, workers: int | None = None) -> str:
    """Validate and audit a study, and return its plan and its cost."""
    return str(call_in_child("check", study=_loaded(study).model_dump(mode="json"), workers=workers))


def run(study: Study | AnyPath, out: AnyPath, *, workers: int | None = None, address: str | None = None) -> Run:
    """Prepare, run or resume a study. Raises StudyFailed if it ends incomplete."""
    call_in_child("run", study=_loaded(study).model_dump(mode="json"), out=str(out), workers=workers, address=address)
    return open_run(out)


def compare(first: Run | AnyPath, second: Run | AnyPath, out: AnyPath | None = None) -> pd.DataFrame:
    """The first run's methods minus the second's, on the same cases, with the columns of `Run.comparisons`."""
    from orchestrator.commands.compare import compare_runs

    a, b = (run.folder if isinstance(run, Run) else Path(run) for run in (first, second))
    return compare_runs(a, b, Path(out) if out else None).table


def finalize(
    run: Run | AnyPath,
    out: AnyPath,
    *,
    method: str | None = None,
    outer: int | None = None,
    share_template: bool = False,
    workers: int | None = None,
    address: str | None = None,
) -> Path:
    """Train and save the final model, or with `outer` save that fold's, and return its folder."""
    folder = run.folder if isinstance(run, Run) else run
    options = {"outer": outer, "share_template": share_template, "workers": workers, "address": address}
    call_in_child("finalize", run=str(folder), method=method, out=str(out), **options)
    return Path(out).resolve()


def predict(
    model: AnyPath,
    manifest: AnyPath,
    out: AnyPath,
    *,
    recipe: AnyPath | Sequence[AnyPath] | None = None,
    gradcam: bool = False,
    columns: dict[str, str] | None = None,
    subgroups: Sequence[str] = (),
    readers: AnyPath | None = None,
    prevalence: float | None = None,
) -> pd.DataFrame:
    """Predict a manifest's scans, or a scan or a folder given in its place. With labels, `out` also gets a report."""
    from orchestrator.commands import predict as predicting

    paths = Path(model), Path(manifest), Path(out)
    with Display() as display, _one_kind_of_mistake():
        return predicting.predict(
            *paths,
            display,
            recipes=_listed(recipe),
            gradcam=gradcam,
            columns=columns,
            subgroups=subgroups,
            readers=Path(readers) if readers else None,
            prevalence=prevalence,
        ).table


def load_model(folder: AnyPath, *, recipe: AnyPath | Sequence[AnyPath] | None = None) -> "Model":
    """A `torch.nn.Module`, on the CPU and in eval mode. `model(model.preprocess(scan))` gives logits."""
    from orchestrator.commands import load_model as loading

    with _one_kind_of_mistake():
        return loading.load_model(Path(folder), _listed(recipe))


def score(
    predictions: AnyPath,
    out: AnyPath,
    *,
    positive: str | None = None,
    baseline: str | None = None,
    readers: AnyPath | None = None,
    subgroups: Sequence[str] = (),
    one_row_per_patient: bool = False,
    prevalence: float | None = None,
    per_patient: str | None = None,
) -> "Report":
    """Tables and a report for a file of predictions made anywhere."""
    from orchestrator.commands.score import score_file

    return score_file(
        Path(predictions),
        Path(out),
        positive=positive,
        baseline=baseline,
        readers=Path(readers) if readers else None,
        subgroups=subgroups,
        one_row_per_patient=one_row_per_patient,
        prevalence=prevalence,
        per_patient=per_patient,
    )


def _listed(paths: AnyPath | Sequence[AnyPath] | None) -> list[str]:
    return [str(path) for path in ([paths] if isinstance(paths, Path | str) else paths or ()) if path]


def _loaded(study: Study | AnyPath) -> Study:
    return study if isinstance(study, Study) else load_study(study)


@contextlib.contextmanager
def _one_kind_of_mistake() -> Iterator[None]:
    try:
        yield
    except RecipeError as error:
        raise InputError(str(error)) from error
