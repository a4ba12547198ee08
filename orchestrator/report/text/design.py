"""How a study was run, in words: its data, partitions, starting weights and search."""

from collections import Counter
from collections.abc import Mapping

from orchestrator.evaluation.cases import Results
from orchestrator.evaluation.inputs.saved_run import SavedRun
from orchestrator.report.wording import counted, listed, metric_name, percent
from orchestrator.storage.tables import SEARCH
from orchestrator.study.methods import Method
from orchestrator.study.ranges import Range


def data_text(patients: int, labels: list[str], results: Results) -> str:
    counts = Counter(labels)
    classes = listed([f"{counts[name]:,} “{name}”" for name in results.cases.classes])
    return f"The data were {counted(len(labels), 'sample')} from {counted(patients, 'patient')}: {classes}."


def partitions_text(run: SavedRun, results: Results) -> str:
    folds, plan = run.study.folds, run.table("folds")
    if folds.split:
        sizes = plan.groupby("part")["patient"].nunique()
        parts = listed([f"{sizes.get(part, 0):,} {part}" for part in ("train", "validation", "test")])
        text = f"Patients were split once, stratified by class, into {parts} patients"
    else:
        origin = "given by the manifest" if run.state.own_folds else "stratified by class"
        text = f"Patients were divided into {plan['outer'].nunique()} outer folds, {origin}"
    if run.study.data.one_row_per_patient and plan["patient"].nunique() == plan["sample"].nunique():
        text += "; each sample was declared to be a different patient."
    else:
        text += "; all of a patient's samples stayed together."
    if folds.repeats > 1:
        text += f" The study was repeated {folds.repeats} times, with new seeds"
        text += "." if run.state.own_folds else " and folds."
    if results.fractions != [1.0]:
        text += (
            f" Models learnt from {listed([percent(share) for share in results.fractions])} of the training patients, "
            "each share lying within the next; the others were withheld from training, selection and calibration, and "
            "the test patients stayed the same."
        )
    return text


def initialisation_text(methods: Mapping[str, Method]) -> str:
    starts = {name: _start(method) for name, method in methods.items()}
    return " ".join(
        f"{listed([f'“{name}”' for name in starts if starts[name] == how])} started {how}."
        for how in dict.fromkeys(starts.values())
    )


def _start(method: Method) -> str:
    if method.recipe.file:  # its code may give any setting any meaning
        return "as the user's own recipe defines"
    pretrained = method.settings.get("pretrained", False)
    if isinstance(pretrained, Range):
        return "from pretrained or random weights, as the search chose"
    source = " in a local file" if method.settings.get("weights") else ""
    return f"from pretrained weights{source}" if pretrained else "from random weights"


def selection_text(run: SavedRun) -> str:
    folds, search, methods = run.study.folds, run.study.search, run.study.methods
    searched = [name for name, method in methods.items() if method.ranges]
    trained_on = "the train and validation patients together" if folds.split else "all of the fold's training patients"
    if not searched:
        return f"All settings were fixed in the study file. Each model was trained on {trained_on}, and tested once."
    if folds.split:
        inner = "the validation patients"
    elif folds.inner == "shared":
        inner = "the other outer folds, each scored by a model trained without both it and the test fold"
    else:
        inner = f"{folds.inner} inner folds of the training patients, also divided by patient"
    who = "each method" if len(searched) == len(methods) else listed([f"“{name}”" for name in searched])
    tried = run.table("search")
    most = tried.groupby(SEARCH)["candidate"].nunique().max() if len(tried) else 0
    text = (
        f"For {who}, up to {counted(most or search.candidates, 'candidate setting')} were ranked, separately for "
        f"each test fold, by {metric_name(search.metric)} on {inner}."
    )
    if (tried["budget"] < 1).any():
        text += " Successive halving trained all candidates briefly, and only the best for longer."
    text += f" The chosen settings were refitted on {trained_on}, and that model was tested once."
    return text + (
        "" if len(searched) == len(methods) else " The other methods' settings were fixed in the study file."
    )
