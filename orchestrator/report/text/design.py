"""How a study was run, in words: its data, partitions, starting weights and search."""

import re
from collections import Counter
from collections.abc import Mapping

import pandas as pd

from orchestrator.evaluation.cases import Results
from orchestrator.evaluation.inputs.saved_run import SavedRun
from orchestrator.evaluation.tables.search import NAME_LISTS
from orchestrator.progress import counted
from orchestrator.report.wording import listed, metric_name, percent, setting_text
from orchestrator.storage.tables import SEARCH
from orchestrator.study.methods import Method
from orchestrator.study.ranges import Range
from trainables.recipes.ensemble_settings import is_ensemble

MOST_NAMED = 12  # in a sentence. The table of all settings has the rest


def data_text(patients: int, labels: list[str], results: Results) -> str:
    counts = Counter(labels)
    classes = listed([f"{counts[name]:,} “{name}”" for name in results.cases.classes])
    return f"The data were {counted(len(labels), 'sample')} from {counted(patients, 'patient')}: {classes}."


def partitions_text(run: SavedRun, results: Results) -> str:
    folds, plan = run.study.folds, run.table("folds").query("repeat == 0")
    origin = "given by the manifest" if run.state.own_folds else "stratified by class"
    if folds.split:
        sizes = plan.groupby("part")["patient"].nunique()
        parts = listed([f"{sizes.get(part, 0):,} {part}" for part in ("train", "validation", "test")])
        how = f"as {origin}" if run.state.own_folds else origin
        text = f"Patients were split{' once' * (folds.repeats == 1)}, {how}, into {parts} patients"
    else:
        text = f"Patients were divided into {plan['outer'].nunique()} outer folds, {origin}"
    if run.study.data.one_row_per_patient and plan["patient"].nunique() == plan["sample"].nunique():
        text += "; each sample was declared to be a different patient."
    else:
        text += "; all of a patient's samples stayed together."
    return text + _joined_patients(plan) + _repeats(run) + _fractions(run, results)


def _joined_patients(plan: pd.DataFrame) -> str:
    sizes = plan.groupby("unit")["patient"].nunique()
    if (joined := sizes[sizes > 1]).empty:
        return ""
    return (
        f" Near copies of images joined {counted(joined.sum(), 'patient')} into {counted(len(joined), 'group')}, each "
        "kept in one fold and resampled as one patient."
    )


def _repeats(run: SavedRun) -> str:
    folds = run.study.folds
    if folds.repeats == 1:
        return ""
    if folds.split:
        others = "" if run.state.own_folds else " and other validation patients"
        return (
            f" Each method was trained {folds.repeats} times, with new seeds{others}, and all "
            "these models were scored on the same test patients."
        )
    return (
        f" The study was repeated {folds.repeats} times, with new seeds{'' if run.state.own_folds else ' and folds'}."
    )


def _fractions(run: SavedRun, results: Results) -> str:
    if results.fractions == [1.0]:
        return ""
    length = (
        " Every share was trained for as many steps as all the labels would take, and so for more epochs."
        if run.study.equal_steps
        else " Every share was trained for the same number of epochs, so fewer labels also meant fewer steps."
    )
    networks = ["epochs" in method.settings for method in run.study.methods.values()]
    if not all(networks):
        length = length.replace("Every", "For a network, every") if any(networks) else ""
    return (
        f" Models learnt from {listed([percent(share) for share in results.fractions])} of the training patients, "
        "each share lying within the next; the others were withheld from training, selection and calibration, and "
        f"the test patients stayed the same.{length}"
    )


def training_texts(methods: Mapping[str, Method], descriptions: Mapping[str, list[str]]) -> list[str]:
    """What the recipes say of themselves: first what holds for all methods, then a paragraph for each."""
    told = {name: _filled_in(method, descriptions.get(name)) for name, method in methods.items()}
    first, *others = told.values()
    if not others:
        return [" ".join(first)]
    common = [sentence for sentence in first if all(sentence in each for each in others)]
    texts = [f"The methods were {listed([f'“{name}”' for name in told])}."]
    if common:
        texts[0] += _led_by(f" In {'both' if len(told) == 2 else 'all of them'}", common)
    for name, sentences in told.items():
        if own := [sentence for sentence in sentences if sentence not in common]:
            texts.append(_led_by(f"For “{name}”", own))
    return texts


def _led_by(words: str, sentences: list[str]) -> str:
    return f"{words}, " + re.sub(r"^[A-Z](?=[a-z]* )", lambda first: first[0].lower(), " ".join(sentences))


def _filled_in(method: Method, sentences: list[str] | None) -> list[str]:
    def value(found: re.Match[str]) -> str:
        if found[1] not in method.settings:
            return found[0]
        text = setting_text(found[1], setting := method.settings[found[1]])
        if found[1] in NAME_LISTS and isinstance(setting, list | tuple) and setting:
            names, more = [f"“{name}”" for name in setting[:MOST_NAMED]], len(setting) - MOST_NAMED
            return listed(names + [f"{more:,} more"] * (more > 0))
        return f"[{text}]" if isinstance(setting, Range) else text

    unknown = ["The network and its training were defined by the authors' own code."]
    filled = (re.sub(r"\{(\w+)\}", value, sentence) for sentence in sentences or unknown)
    return [sentence.replace(" 1 epochs", " 1 epoch").replace(" up to 1 stacks", " one stack") for sentence in filled]


def initialisation_text(methods: Mapping[str, Method]) -> str:
    starts = {name: _start(method) for name, method in methods.items() if _has_a_network(method)}
    if not starts:
        return "No method has a network."
    return " ".join(
        f"{listed([f'“{name}”' for name in starts if starts[name] == how])} started {how}."
        for how in dict.fromkeys(starts.values())
    )


def _has_a_network(method: Method) -> bool:
    """As far as its settings show, since a report opens no recipe."""
    columns_alone = "columns" in method.settings and "model" not in method.settings
    return bool(method.recipe.file) or not (columns_alone or is_ensemble(method.recipe))


def _start(method: Method) -> str:
    if method.recipe.file:  # its code may give any setting any meaning
        return "as the user's own recipe defines"
    pretrained = method.settings.get("pretrained", False)
    if isinstance(pretrained, Range):
        return "from pretrained or random weights, as the search chose"
    source = " in a local file" if method.settings.get("weights") else ""
    return f"from pretrained weights{source}" if pretrained else "from random weights"


_SHORTENED = {
    "thirds": "Successive halving trained all candidates briefly, and only the best for longer.",
    "screening": "Candidates were first screened after a short training, on part or all of the validation data. "
    "The best, and the best of those that learn more slowly, were then compared after full training. Scores "
    "were pooled over similar settings by a Gaussian process.",
}


def selection_text(run: SavedRun) -> str:
    folds, search, methods = run.study.folds, run.study.search, run.study.fitted_methods
    searched = [name for name, method in methods.items() if method.ranges]
    combined = " An ensemble combined its members' tested models." * bool(run.study.ensembles)
    if not searched:
        return f"All settings were fixed beforehand. {_tested_models(run, 'Each method was trained')}{combined}"
    if folds.split:
        inner = "the validation patients"
    elif folds.inner == "shared":
        inner = "the other outer folds, each scored by a model trained without both it and the test fold"
    else:
        inner = f"{folds.inner} inner folds of the training patients, also divided by patient"
    who = "each method" if len(searched) == len(run.study.methods) else listed([f"“{name}”" for name in searched])
    tried = run.table("search").loc[lambda rows: rows["method"].isin(searched)]
    most = tried.groupby(SEARCH)["candidate"].nunique().max() if len(tried) else 0
    text = (
        f"For {who}, candidate settings (up to {most or search.candidates:,}) were drawn from the ranges in "
        f"square brackets and ranked, separately for each test fold, by {metric_name(search.metric)} on {inner}."
    )
    if (shortened := tried["method"][tried["budget"] < 1].unique()).size:
        if len(shortened) < len(searched):
            text += f" For {listed([f'“{name}”' for name in shortened])}, not all were trained in full."
        text += f" {_SHORTENED[search.design]}"
    text += "" if len(searched) == len(methods) else " The other methods' settings were fixed beforehand."
    return f"{text} {_tested_models(run, 'The chosen settings were refitted')}{combined}"


def _with_averages(run: SavedRun, refitted: str) -> str:
    """`refitted` tells of the methods whose tested models are no averages."""
    if run.study.folds.refit != "auto" or run.study.folds.split:
        return refitted
    models = run.table("outer_fits").groupby("method", sort=False)["models"].agg(["min", "max"])
    averaged = models[models["max"] > 1]
    if not run.state.complete or (averaged["min"] == 1).any():
        who, count = "a network with three or more inner folds", ""
    elif averaged.empty:
        return refitted
    else:
        who, count = listed([f"“{name}”" for name in averaged.index]), f"{averaged['max'].max()} "
    average = (
        f"the predictions of the {count}models trained on the inner folds, none of which had seen a test patient, were "
        "averaged in log-odds, and that average"
    )
    if count and len(averaged) == len(models):
        return f"There was no refit: {average}"
    return f"For {who} there was no refit: {average} was tested. Otherwise, {refitted[0].lower()}{refitted[1:]}"


def _tested_models(run: SavedRun, trained: str) -> str:
    folds, seen = run.study.folds, run.state.versions_seen
    if folds.refit:
        on = "the train and validation patients together" if folds.split else "all of the fold's training patients"
        text = _with_averages(run, f"{trained} on {on}, and that model")
    else:
        on = "the train patients alone" if folds.split else "the training part of one inner fold, fixed beforehand,"
        text = f"There was no refit: the model trained on {on}"
    if seen == 1:
        return f"{text} was tested once."
    return (
        f"{text} was tested. The test scores of {seen} versions of this study have been seen, this one included, so "
        "they may have guided its design."
    )
