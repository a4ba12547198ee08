"""The commands. Each parses, calls one function and prints; each imports only what it needs."""

import atexit
import gc
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from nestfold.exits import exit_status

app = typer.Typer(
    help="Honest, fast model selection for medical imaging.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

StudyFile = Annotated[Path, typer.Argument(metavar="STUDY", help="The study file.")]
RunPath = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")]
Out = Annotated[Path, typer.Option(help="The folder to write.")]
Workers = Annotated[int | None, typer.Option(min=1, max=4096, help="Fits at a time. Default: as many as fit.")]
Address = Annotated[str | None, typer.Option(help="Join this Ray cluster (`auto` or host:port), not a private one.")]
Readers = Annotated[Path | None, typer.Option(help="A table of readers' answers.")]
Subgroups = Annotated[list[str] | None, typer.Option(help="A column to break results down by.")]
Prevalence = Annotated[float | None, typer.Option(help="For predictive values, as 0.05. Default: the cohort's own.")]


class DemoName(StrEnum):
    mri = "mri"
    endoscopy = "endoscopy"


@app.command()
def demo(
    only: Annotated[DemoName | None, typer.Argument(help="One of the two cohorts. Default: both.")] = None,
    out: Out = Path("nestfold-demo"),
    workers: Workers = None,
) -> None:
    """Make synthetic cohorts, run a whole study on each, and write their reports."""
    from orchestrator.execution.start import offered_cpus

    # Half of a demo's time goes to steps that use one core. A process holds one Ray, so each demo gets its own.
    if not only and (each := (workers or offered_cpus(1)) // len(DemoName)):
        from nestfold.side_by_side import run_side_by_side

        raise SystemExit(run_side_by_side([["demo", name, f"--out={out}", f"--workers={each}"] for name in DemoName]))
    from nestfold.display import Display, print_report
    from orchestrator.commands.demo import run_demo

    for name in [only] if only else DemoName:
        print(f"\nThe synthetic {name} cohort, in {out / name}", flush=True)
        with Display() as display:
            report = run_demo(name, out / name, display, workers)
        print_report(report)


@app.command()
def init(
    source: Annotated[Path, typer.Argument(metavar="FOLDER_OR_MANIFEST")],
    out: Annotated[Path, typer.Option(help="The study file to write.")] = Path("study.yaml"),
    patient_pattern: Annotated[
        str | None, typer.Option(help="A regular expression whose group is the patient in each file's name.")
    ] = None,
    label: Annotated[
        str | None, typer.Option(help="The column of the manifest or participants.tsv with the class.")
    ] = None,
    channels: Annotated[str, typer.Option(help="The columns, or BIDS sequences, to use: T1w,T2w.")] = "",
    columns: Annotated[
        str | None, typer.Option(help="Columns known before the diagnosis, to learn from. Default: age and sex.")
    ] = None,
    crop: Annotated[
        bool | None, typer.Option(help="Cut samples around each row's mask. Default: volumes, and small lesions.")
    ] = None,
    minutes: Annotated[float | None, typer.Option(help="How long `run` may take on this machine. Default: 10.")] = None,
    paper: Annotated[bool, typer.Option("--paper", help="Write the sinus or endoscopy paper's protocol.")] = False,
) -> None:
    """Look at a cohort and write a study file that suits it; for class folders or BIDS, a manifest too."""
    from orchestrator.commands.init import start_study

    def listed(text: str) -> list[str]:
        return list(filter(None, map(str.strip, text.split(","))))

    named = None if columns is None else listed(columns)
    started = start_study(
        source, out, patient_pattern, label, listed(channels), columns=named, crop=crop, minutes=minutes, paper=paper
    )
    print(*started.findings, *started.plan, sep="\n")
    print(f"Wrote {out}. Next:", *started.to_do, f"run `nestfold check {out}`", sep="\n  - ")


@app.command()
def check(study_file: StudyFile, workers: Workers = None) -> None:
    """Validate and audit a study, and print its plan and its cost."""
    from orchestrator.study.reading import load_study

    study = load_study(study_file)
    from nestfold.display import Display
    from orchestrator.commands.check import check_study

    with Display() as display:
        for line in check_study(study, display, workers):
            print(line, flush=True)


@app.command()
def prepare(
    study_file: StudyFile,
    out: Out,
    export: Annotated[Path | None, typer.Option(help="Also write each sample here, for a viewer.")] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, max=4096, help="Scans at a time. Default: as many as fit.")
    ] = None,
) -> None:
    """Prepare the samples, the folds and the QC page, and train nothing."""
    from orchestrator.study.reading import load_study

    study = load_study(study_file)
    from data_prep.cohort.prepared import QC_FILE
    from nestfold.display import Display
    from orchestrator.commands.prepare import prepare_run

    with Display() as display:
        cohort = prepare_run(study, out, display, workers, export)
    print(f"{len(cohort.samples)} samples are ready, and their folds are in {out / 'folds.csv'}.")
    print(f"Look at the samples: {cohort.folder / QC_FILE}")


@app.command()
def run(study_file: StudyFile, out: Out, workers: Workers = None, address: Address = None) -> None:
    """Prepare, run or resume a study, and write its report."""
    from orchestrator.study.reading import load_study

    study = load_study(study_file)
    from nestfold.display import Display, print_report
    from orchestrator.commands.run import run_study

    with Display() as display:
        report = run_study(study, out, display, workers, address)
    print_report(report)


@app.command()
def join(
    study_file: StudyFile,
    out: Out,
    network: Annotated[
        str | None, typer.Option(metavar="IP", help="Any address on the network to use, where nodes have several.")
    ] = None,
) -> None:
    """Work on a study as one of many cluster jobs that share its run folder."""
    from nestfold.display import Display
    from orchestrator.commands.join import join_study

    with Display() as display:
        code = join_study(study_file, out, network, display)
    raise SystemExit(code)


@app.command()
def status(run: RunPath) -> None:
    """Say how far a run has come. Exits with 0 only if it is complete."""
    from orchestrator.commands.status import run_status

    found = run_status(run)
    print(found.text)
    raise SystemExit(0 if found.complete else 1)


@app.command()
def report(
    run: RunPath,
    images: Annotated[bool, typer.Option("--images", help="Put patients' pictures into report.html.")] = False,
) -> None:
    """Write a run's tables, figures and report from its saved files. Exits with 1 if the run is unfinished."""
    from orchestrator.storage.run_folder import RunFolder

    complete = RunFolder(run).counts().complete
    from nestfold.display import print_report
    from orchestrator.commands.report import report_run

    print_report(report_run(run, images=images or None))
    raise SystemExit(0 if complete else 1)


@app.command()
def score(
    predictions: Annotated[Path, typer.Argument(metavar="PREDICTIONS")],
    out: Out,
    positive: Annotated[str | None, typer.Option(help="Of two classes, the one to detect.")] = None,
    baseline: Annotated[str | None, typer.Option(help="What the others are compared with.")] = None,
    readers: Readers = None,
    subgroup: Subgroups = None,
    prevalence: Prevalence = None,
    per_patient: Annotated[str | None, typer.Option(help="A patient's score: their samples' mean, or max.")] = None,
    one_row_per_patient: Annotated[
        bool, typer.Option("--one-row-per-patient", help="Go without a patient column.")
    ] = False,
) -> None:
    """Write tables and a report for predictions made anywhere."""
    from nestfold.display import print_report
    from orchestrator.commands.score import score_file

    print_report(
        score_file(
            predictions,
            out,
            readers=readers,
            subgroups=subgroup or (),
            prevalence=prevalence,
            per_patient=per_patient,
            one_row_per_patient=one_row_per_patient,
            positive=positive,
            baseline=baseline,
        )
    )


@app.command()
def compare(
    first: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder, or a version in its history/.")],
    second: Annotated[Path, typer.Argument(metavar="RUN")],
    out: Annotated[Path | None, typer.Option(help="Also write every metric's row in this folder.")] = None,
) -> None:
    """Compare two runs on the same cases and folds, patient by patient."""
    from nestfold.display import print_comparison
    from orchestrator.commands.compare import TABLE_FILE, compare_runs

    print_comparison(compare_runs(first, second, out), first, second)
    if out:
        print(f"Every metric: {out / TABLE_FILE}")


@app.command()
def finalize(
    run: RunPath,
    out: Out,
    method: Annotated[str | None, typer.Option(help="Needed where the study has several.")] = None,
    outer: Annotated[int | None, typer.Option(help="Save this outer fold's model, not a final one.")] = None,
    share_template: Annotated[
        bool, typer.Option("--share-template", help="Save the template even if it is a patient's own scan.")
    ] = False,
    workers: Workers = None,
    address: Address = None,
) -> None:
    """Search once more over all patients, train the final model, and save it."""
    from nestfold.display import Display
    from orchestrator.commands import finalize as finalizing

    with Display() as display:
        finalizing.finalize(
            run, method, out, display, outer=outer, share_template=share_template, workers=workers, address=address
        )
    print(f"Saved the model. Its card is {out / 'model_card.md'}")


@app.command()
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL")],
    scans: Annotated[Path, typer.Argument(metavar="SCANS", help="A manifest, a scan, or a folder of scans.")],
    out: Out,
    gradcam: Annotated[bool, typer.Option("--gradcam", help="Also draw each case's Grad-CAM overlay.")] = False,
    recipe: Annotated[list[str] | None, typer.Option(help="Each recipe file of a model that has its own.")] = None,
    column: Annotated[list[str] | None, typer.Option(metavar="ROLE=HEADER", help="As a study's `columns`.")] = None,
    readers: Readers = None,
    subgroup: Subgroups = None,
    prevalence: Prevalence = None,
) -> None:
    """Predict raw scans or images with a saved model. With labels, this is an external validation."""
    from nestfold.display import Display, print_report
    from orchestrator.commands import predict as predicting

    columns = {role: header for role, _, header in (pair.partition("=") for pair in column or [])}
    with Display() as display:
        done = predicting.predict(
            model,
            scans,
            out,
            display,
            recipes=recipe or (),
            gradcam=gradcam,
            columns=columns,
            subgroups=subgroup or (),
            readers=readers,
            prevalence=prevalence,
        )
    if done.report:
        print_report(done.report)
    print(f"Predictions: {out / 'predictions.csv'}")


@app.command()
def check_recipe(
    recipe: Annotated[str, typer.Argument(metavar="FILE.py:NAME")],
    shape: Annotated[str, typer.Option(help="A sample's channels and edges, as 3,64,64 for images.")] = "1,16,16,16",
) -> None:
    """Check that your own recipe keeps the contract that a study relies on."""
    from trainables.training import contract_check

    if not all(edge.strip().isdecimal() for edge in shape.split(",")):
        raise typer.BadParameter(f"expected numbers and commas, found {shape}", param_hint="--shape")
    passed = contract_check.check_recipe(recipe, tuple(map(int, shape.split(","))))
    print("Passed:", *passed, sep="\n  - ")


def main() -> None:
    # By default Python's collector spends a tenth of a short command walking through the libraries' own objects.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    sys.exit(exit_status(app))
