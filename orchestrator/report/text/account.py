"""The methods paragraphs and checklist, written from what really ran. Nothing here may name a patient or a path."""

from collections import Counter
from collections.abc import Mapping
from importlib.metadata import version

from data_prep.sampling.wording import describe
from orchestrator.evaluation.cases import Results
from orchestrator.evaluation.inputs.saved_run import SavedRun
from orchestrator.progress import counted
from orchestrator.report.content import Account
from orchestrator.report.text.clinical import calibration_text, subgroups_text, utility_text
from orchestrator.report.text.design import (
    data_text,
    initialisation_text,
    partitions_text,
    selection_text,
    training_texts,
)
from orchestrator.report.text.statistics import statistics_text
from orchestrator.report.wording import listed, setting_text
from orchestrator.study.methods import Method

NOT_KNOWN = "Not known from predictions alone."


def run_account(run: SavedRun, results: Results, descriptions: Mapping[str, list[str]]) -> Account:
    """`descriptions` are what the methods' recipes say of themselves."""
    state, study = run.state, run.study
    samples = run.table("folds").drop_duplicates("sample")
    data = data_text(samples["patient"].nunique(), samples["label"].tolist(), results)
    data += f" {describe(state.preprocessing)}"
    start = initialisation_text(study.methods)
    partitions, selection = partitions_text(run, results), selection_text(run)
    statuses = Counter(run.table("fits")["status"])
    versions = ", ".join(f"{package} {number}" for package, number in state.versions.items())
    return Account(
        "Held-out evaluation" if study.folds.split else "Cross-validation report",
        {
            "Data": [data],
            "Partitions": [partitions],
            "Models and training": training_texts(study.methods, descriptions),
            "Model selection": [selection],
            "Statistical analysis": _analysis(results),
            "Software": [_software(state.versions, adaptive=(run.table("search")["source"] != "shared").any())],
        },
        {name: _settings(method) for name, method in study.methods.items()},
        {
            "Seed": str(study.seed),
            "Versions of the study scored": str(state.versions_seen),
            "Data hash (SHA-256)": state.data_hash,
            "Fits": ", ".join(f"{count:,} {status}" for status, count in statuses.items()) or "none",
            "Hardware": ", ".join(filter(None, [state.device, state.precision])) or "not recorded",
            "Software": versions,
            "Report": _report_software(),
        },
        _checklist(results, partitions, start, selection, "None: all patients come from one manifest."),
    )


def scored_account(results: Results, file_hash: str | None) -> Account:
    """For a predictions file, or with no hash for a saved model's predictions on new data."""
    samples = results.cases.rows.drop_duplicates("sample")
    data = data_text(results.cases.patient_count, samples["label"].tolist(), results)
    if file_hash is None:
        title, external = "External validation", "This report: one saved model, scored on another manifest."
        partitions = "One saved model scored every sample, and nothing was fitted to these data."
    else:
        title, external = "Scored predictions", NOT_KNOWN
        folds = len(results.cases.folds) // results.cases.repeats
        partitions = f"The predictions were made elsewhere, on {counted(folds, 'test fold')}"
        partitions += f" in each of {results.cases.repeats} repeats." if results.cases.repeats > 1 else "."
        partitions += " No patient lies in two test folds." if folds > 1 else ""
        partitions += " Whether the models were trained or tuned on their test patients cannot be told from them."
    facts = {"Resampling seed": str(results.seed), "Report": _report_software()}
    facts |= {"Predictions hash (SHA-256)": file_hash} if file_hash else {}
    checklist = _checklist(results, partitions, NOT_KNOWN, NOT_KNOWN, external)
    paragraphs = {"Data": [f"{data} {partitions}"], "Statistical analysis": _analysis(results)}
    paragraphs["Software"] = [f"The analysis used {_report_software()}."]
    return Account(title, paragraphs, {}, facts, checklist)


def _analysis(results: Results) -> list[str]:
    clinical = f"{calibration_text(results)} {utility_text(results)} {subgroups_text(results)}"
    curves = (
        " One rising inverse power law was fitted to each method's scores at the shares of labels, with a 95% band "
        "from resampling the test patients and from the spread between fits."
    )
    return [statistics_text(results) + curves * (len(results.arms) > len(results.methods)), clinical.strip()]


def _software(versions: Mapping[str, str], *, adaptive: bool) -> str:
    names = {"nestfold": "nestfold", "python": "Python", "torch": "PyTorch", "ray": "Ray Tune"}
    names |= {"scikit-learn": "scikit-learn"} | ({"optuna": "Optuna"} if adaptive else {})
    used = [f"{name} {versions[package]}" for package, name in names.items() if package in versions]
    return f"The study ran with {listed(used or ['nestfold'])}."


def _settings(method: Method) -> str:
    settings = {"recipe": str(method.recipe), **method.settings}
    return "; ".join(f"{name}: {setting_text(name, value)}" for name, value in settings.items())


def _report_software() -> str:
    return ", ".join(f"{package} {version(package)}" for package in ("nestfold", "numpy", "scipy"))


def _checklist(results: Results, partitions: str, start: str, selection: str, external: str) -> dict[str, str]:
    named = results.settings.subgroups
    return {
        "Partitions, and the level at which they are disjoint": partitions,
        "Patients' characteristics and exclusions": "See “Patients' characteristics”.",
        "Counts in each partition": "See “Patients and classes in each fold”.",
        "Software": "See “Versions, seed and data”.",
        "Initialisation": start,
        "Model selection": selection,
        "Uncertainty": "95% intervals that resample patients, conditional on the fitted models.",
        "Calibration and thresholds": calibration_text(results),
        "Clinical utility": utility_text(results),
        "Subgroups": f"Exploratory, by {listed(named)}." if named else "None were asked for.",
        "External testing": external,
        "Failure analysis": "See the confusion counts and the scores of each class.",
        "Left to the authors": "Data sources, eligibility, the reference standard, sample size, ethics and funding.",
    }
