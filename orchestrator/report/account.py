"""The methods paragraph and checklist, written from what really ran. Nothing here may name a patient or a path."""

from collections import Counter
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from orchestrator.evaluation.cases import Results
from orchestrator.evaluation.saved_run import SavedRun
from orchestrator.report.selection import ranges_of, setting_text
from orchestrator.report.table import counted, listed, metric_name, percent

NOT_KNOWN = "Not known from predictions alone."


@dataclass(frozen=True)
class Account:
    title: str
    paragraphs: list[str]
    methods: dict[str, str]  # each method's settings
    facts: dict[str, str]
    checklist: dict[str, str]


def run_account(run: SavedRun, results: Results) -> Account:
    state, study = run.state, run.study
    samples = run.table("folds").drop_duplicates("sample")
    edge = " x ".join([str(state["size"])] * (3 if state["kind"] == "volume" else 2))
    data = _data(samples["patient"].nunique(), samples["label"].tolist(), results)
    if study["data"].get("template"):
        data += " Each scan was rigidly registered to a template and cropped."
    data += f" The {state['kind']}s were resampled to {edge}."
    starts = {name: _initialisation(method) for name, method in study["methods"].items()}
    start = " ".join(
        f"{listed([f'“{name}”' for name in starts if starts[name] == how])} started {how}."
        for how in dict.fromkeys(starts.values())
    )
    partitions, selection = _partitions(run, results), _selection(run)
    statuses = Counter(run.table("fits")["status"])
    versions = ", ".join(f"{package} {number}" for package, number in state["versions"].items())
    return Account(
        "Held-out evaluation" if study["folds"]["split"] else "Cross-validation report",
        [f"{data} {partitions}", f"{start} {selection}", _statistics(results)],
        {
            name: "; ".join(f"{key}: {setting_text(key, value)}" for key, value in method.items())
            for name, method in study["methods"].items()
        },
        {
            "Seed": str(study["seed"]),
            "Data hash (SHA-256)": state["data_hash"],
            "Fits": ", ".join(f"{count:,} {status}" for status, count in statuses.items()) or "none",
            "Hardware": ", ".join(filter(None, [state["device"], state["precision"]])) or "not recorded",
            "Software": versions,
            "Report": _report_software(),
        },
        _checklist(results, partitions, start, selection, "None: all patients come from one manifest."),
    )


def scored_account(results: Results, file_hash: str | None) -> Account:
    """For a predictions file, or with no hash for a saved model's predictions on new data."""
    samples = results.cases.rows.drop_duplicates("sample")
    data = _data(results.cases.patient_count, samples["label"].tolist(), results)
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
    return Account(title, [f"{data} {partitions}", _statistics(results)], {}, facts, checklist)


def _report_software() -> str:
    return ", ".join(f"{package} {version(package)}" for package in ("nestfold", "numpy", "scipy"))


def _data(patients: int, labels: list[str], results: Results) -> str:
    counts = Counter(labels)
    classes = listed([f"{counts[name]:,} “{name}”" for name in results.cases.classes])
    return f"The data were {counted(len(labels), 'sample')} from {counted(patients, 'patient')}: {classes}."


def _partitions(run: SavedRun, results: Results) -> str:
    folds, plan = run.study["folds"], run.table("folds")
    if folds["split"]:
        sizes = plan.groupby("part")["patient"].nunique()
        parts = listed([f"{sizes.get(part, 0):,} {part}" for part in ("train", "validation", "test")])
        text = f"Patients were split once, stratified by class, into {parts} patients"
    else:
        origin = "given by the manifest" if run.state["own_folds"] else "stratified by class"
        text = f"Patients were divided into {plan['outer'].nunique()} outer folds, {origin}"
    if run.study["data"].get("one_row_per_patient") and plan["patient"].nunique() == plan["sample"].nunique():
        text += "; each sample was declared to be a different patient."
    else:
        text += "; all of a patient's samples stayed together."
    if folds["repeats"] > 1:
        text += f" The study was repeated {folds['repeats']} times, with new seeds"
        text += "." if run.state["own_folds"] else " and folds."
    if results.fractions != [1.0]:
        text += (
            f" Models learnt from {listed([percent(share) for share in results.fractions])} of the training patients, "
            "each share lying within the next; the others were withheld from training, selection and calibration, and "
            "the test patients stayed the same."
        )
    return text


def _initialisation(method: dict[str, Any]) -> str:
    if method["recipe"] == "contrastive":
        return "from random weights"
    if method["recipe"] != "curriculum":
        return "as the user's own recipe defines"
    pretrained = method.get("pretrained", True)
    if isinstance(pretrained, dict):
        return "from pretrained or random weights, as the search chose"
    source = " in a local file" if method.get("weights") else ""
    return f"from pretrained weights{source}" if pretrained else "from random weights"


def _selection(run: SavedRun) -> str:
    folds, search, methods = run.study["folds"], run.study["search"], run.study["methods"]
    searched = [name for name, method in methods.items() if ranges_of(method)]
    trained_on = (
        "the train and validation patients together" if folds["split"] else "all of the fold's training patients"
    )
    if not searched:
        return f"All settings were fixed in the study file. Each model was trained on {trained_on}, and tested once."
    if folds["split"]:
        inner = "the validation patients"
    elif folds["inner"] == "shared":
        inner = "the other outer folds, each scored by a model trained without both it and the test fold"
    else:
        inner = f"{folds['inner']} inner folds of the training patients, also divided by patient"
    who = "each method" if len(searched) == len(methods) else listed([f"“{name}”" for name in searched])
    tried = run.table("search")
    most = tried.groupby(["method", "fraction", "repeat", "outer"])["candidate"].nunique().max() if len(tried) else 0
    text = (
        f"For {who}, up to {counted(most or search['candidates'], 'candidate setting')} were ranked, separately for "
        f"each test fold, by {metric_name(search['metric'])} on {inner}."
    )
    if (tried["budget"] < 1).any():
        text += " Successive halving trained all candidates briefly, and only the best for longer."
    text += f" The chosen settings were refitted on {trained_on}, and that model was tested once."
    return text + (
        "" if len(searched) == len(methods) else " The other methods' settings were fixed in the study file."
    )


def _statistics(results: Results) -> str:
    draws, several = f"{results.settings.resamples:,}", len(results.cases.folds) > 1
    text = "Scores are means over the outer folds. " if several else ""
    text += (
        f"95% intervals are Wilson intervals at the effective sample size given by {draws} bootstrap resamples of "
        f"patients{' within each fold' if several else ''}, and are conditional on the fitted models. AUPRC is average "
        "precision; accuracy and F1 use the largest raw probability."
    )
    if len(results.methods) > 1:
        text += f" Methods were compared with “{results.baseline}” by "
        if results.test_to_train is not None:
            text += "the Nadeau-Bengio corrected t-test, with Holm's adjustment for each metric and fraction, and by "
        text += f"a paired permutation test ({draws} draws) that swaps whole patients."
    return f"{text} {_calibration(results)}"


def _calibration(results: Results) -> str:
    if not any(arm.decided for arm in results.arms):
        return "Probabilities were not calibrated and no threshold was tuned, as there were no inner predictions."
    fitted = (
        "Temperature scaling was"
        if results.cases.positive is None
        else "Platt scaling and a threshold (Youden's index) were"
    )
    where = "" if all(arm.decided for arm in results.arms) else ", for the methods that have them"
    return f"{fitted} fitted on inner predictions{where}; those results stand beside the raw ones."


def _checklist(results: Results, partitions: str, start: str, selection: str, external: str) -> dict[str, str]:
    named = results.settings.subgroups
    return {
        "Partitions, and the level at which they are disjoint": partitions,
        "Counts in each partition": "See “Patients and classes in each fold”.",
        "Software": "See the versions above.",
        "Initialisation": start,
        "Model selection": selection,
        "Uncertainty": "95% intervals that resample patients, conditional on the fitted models.",
        "Calibration and thresholds": _calibration(results),
        "Subgroups": f"Exploratory, by {listed(named)}." if named else "None were asked for.",
        "External testing": external,
        "Failure analysis": "See the confusion counts and the scores of each class.",
        "Left to the authors": "Data sources, eligibility, the reference standard, sample size, ethics and funding.",
    }
