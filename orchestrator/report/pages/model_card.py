"""The page that says what a saved model is, and how good the study found its method to be."""

import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from data_prep.sampling.wording import describe, mark_caveat
from orchestrator.evaluation.expected import AT_THRESHOLD
from orchestrator.evaluation.statistics.metrics import RANKING
from orchestrator.report.text.caveats import versions_note
from orchestrator.storage.run_state import RunState
from orchestrator.storage.saved_fit import SavedFit
from orchestrator.storage.saved_model import SavedModel

RANGE = (
    "A range is wider than the report's interval, as it adds how much one trained model differs from another. It is "
    "meant to hold the true score of these very weights."
)
NO_RANGE = (
    "The study tested one model, and these are other weights. Nothing shows how far they may score from it, so they "
    "may well lie outside its intervals. A study with outer folds or repeats gives a range for them."
)


def model_card(model: SavedModel, state: RunState, trained_on: pd.DataFrame, outer: int | None) -> str:
    study, counts = state.study, trained_on["label"].value_counts()
    folds = study.folds
    models = f"{folds.repeats} models on " if folds.repeats > 1 else ""
    scheme = f"{models}one held-out test part" if folds.split else f"{folds.outer} outer folds"
    which = "A final model" if outer is None else f"The model of outer fold {outer}"
    threshold = model.decision.threshold if model.decision else None
    lines = [
        f"# {_text(model.method)}",
        "",
        f"{which}, trained with nestfold on {len(trained_on)} samples of {trained_on['patient'].nunique()} patients: "
        + ", ".join(f"{counts[name]} {_text(name)}" for name in model.classes)
        + ". It is for research, and is not a medical device.",
        *_make_up(model),
        *(["", _text(study.note)] if study.note else []),
        "",
        "## Expected performance",
        "",
        f"This is the study's nested estimate for the method, from {scheme} grouped by patient, at "
        f"{study.label_fractions[-1]:.0%} of the labels. It holds for patients like the study's; other patients need "
        "an external validation, by `predict` with labels.",
        *(
            ["If this method was picked for having the best outer score of several, the estimate is optimistic."]
            if len(study.methods) > 1
            else []
        ),
        *(
            ["The tested models trained on an inner part only, and so on fewer patients than this one."]
            if outer is None and not folds.refit
            else []
        ),
        versions_note(state.versions_seen),
        *_scores(model, tested=outer is not None),
        *(["", "The study's audit found:", ""] if state.audit else []),
        *(f"- {_text(finding.summary)}" for finding in state.audit),
        "",
        "## Use",
        "",
        *_use(model, state),
        "It has no calibration and no threshold, as its method ran no inner fits."
        if model.decision is None
        else "Its calibration was fitted on inner predictions."
        + (
            f" So was its threshold for {_text(model.positive)}, {_threshold(threshold)}."
            if threshold is not None
            else ""
        ),
        *(line for fit in model.fits for line in _settings(fit, named=bool(model.terms))),
        "",
        f"Seed {study.seed}; data hash {state.data_hash[:16]}; "
        + ", ".join(f"{name} {version}" for name, version in model.versions.items())
        + ".",
    ]
    return "\n".join(lines) + "\n"


def _make_up(model: SavedModel) -> Iterator[str]:
    if not model.terms:
        yield from filter(None, [_kind(model.fits[0])])
        return
    yield from ("", "It is an ensemble, whose weights were fitted on its members' inner predictions:", "")
    for number, (fit, term) in enumerate(zip(model.fits, model.terms, strict=True), 1):
        yield f"- {_text(fit.method)} (`members/{number}`), with a weight of {term.weight:.2f}. {_kind(fit)}".strip()


def _kind(fit: SavedFit) -> str:
    if fit.linear:
        encoder = "a frozen encoder's features" + (", whose weights the folder holds" if fit.encoder_hash else "")
        read = [_text(", ".join(fit.variables))] * bool(fit.variables) + [encoder] * fit.reads_scans
        return f"It is a logistic regression on {' and on '.join(read)}."
    if fit.models == 1:
        return ""
    return (
        f"It is the average, in log-odds, of {fit.models} networks, each of which left out one fold of those "
        "patients. None was refitted on all of them."
    )


def _use(model: SavedModel, state: RunState) -> Iterator[str]:
    recipes = " --recipe FILE" * len({fit.recipe_hash for fit in model.fits if fit.recipe_hash})
    yield f"    nestfold predict MODEL {'MANIFEST' if model.variables else 'SCANS'} --out DIR{recipes}"
    yield ""
    if model.variables:
        needed = _text(", ".join(model.variables))
        yield f"The manifest needs the columns {needed}, in the study's units. An empty cell counts as not known."
    if not model.reads_scans:
        yield "It reads no scans."
        return
    yield f"It takes {state.kind}s, and prepares them as in training (`preprocessing.json`)."
    yield _text(describe(state.preprocessing))
    yield from filter(None, [mark_caveat(state.preprocessing)])


def _settings(fit: SavedFit, *, named: bool) -> Iterator[str]:
    yield from ("", f"## Settings{f' of {_text(fit.method)}' * named}", "", "| setting | value |", "|---|---|")
    for name, value in {"recipe": fit.recipe, **fit.settings}.items():
        yield f"| {_text(name)} | {_text(', '.join(map(str, value)) if isinstance(value, list) else value)} |"


def _scores(model: SavedModel, *, tested: bool) -> Iterator[str]:
    rows = {row["metric"]: row for row in model.estimate}
    ranged = rows["accuracy"]["model_low"] is not None
    if ranged:
        yield from ("", RANGE)
    elif not tested:
        yield from ("", NO_RANGE)

    def table(title: str, metrics: list[str]) -> Iterator[str]:
        limits = "95% range for this model" if ranged else "95% interval of the tested model"
        yield from ("", title, "", f"| metric | estimate | {limits} |", "|---|---|---|")
        for row in map(rows.__getitem__, metrics):
            low, high = (row["model_low"], row["model_high"]) if ranged else (row["ci_low"], row["ci_high"])
            name = row["metric"].removesuffix(AT_THRESHOLD)
            yield f"| {name} | {_number(row['estimate'])} | {_number(low)} to {_number(high)} |"

    scoring, tuned = [*RANKING, "brier"], [name for name in rows if name.endswith(AT_THRESHOLD)]
    yield from table("Of its raw probabilities:", scoring)
    if model.decision and model.decision.threshold is not None:
        target = model.decision.target_sensitivity
        aim = f"aims at a sensitivity of {target:g}" if target else "makes sensitivity plus specificity largest"
        title = f"At its threshold of {_threshold(model.decision.threshold)} (`predicted_at_threshold`), which {aim}."
        if tuned:
            yield from table(f"{title} Each tested model had a threshold of its own, tuned in that way:", tuned)
            return
        yield from ("", f"{title} The study tested no such threshold, so there are no figures for it.")
    rule = "a threshold of 0.5" if model.positive else "the largest probability"
    yield from table(f"At {rule} (`predicted`):", [name for name in rows if name not in scoring + tuned])


def _threshold(value: float) -> str:
    """Three digits of its distance from 1, where that is small."""
    return f"{value:.3g}" if value < 0.99 else f"1 - {1 - value:.3g}"


def _number(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3f}"


def _text(value: Any) -> str:
    return re.sub(r"([\\`*_\[\]<>|#&$~])", r"\\\1", " ".join(str(value).split()))
