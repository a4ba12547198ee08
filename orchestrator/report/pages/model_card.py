"""The page that says what a saved model is, and how good the study found its method to be."""

import re
from typing import Any

import pandas as pd

from data_prep.sampling.wording import describe, mark_caveat
from orchestrator.storage.run_state import RunState
from orchestrator.storage.saved_model import SavedModel


def model_card(model: SavedModel, state: RunState, trained_on: pd.DataFrame, outer: int | None) -> str:
    study, counts = state.study, trained_on["label"].value_counts()
    folds = study.folds
    scheme = "one held-out test part" if folds.split else f"{folds.outer} outer folds"
    which = "A final model" if outer is None else f"The model of outer fold {outer}"
    threshold = model.decision.threshold if model.decision else None
    lines = [
        f"# {_text(model.method)}",
        "",
        f"{which}, trained with nestfold on {len(trained_on)} samples of {trained_on['patient'].nunique()} patients: "
        + ", ".join(f"{counts[name]} {_text(name)}" for name in model.classes)
        + ". It is for research, and is not a medical device.",
        *(["", _text(study.note)] if study.note else []),
        "",
        "## Expected performance",
        "",
        f"This is the study's nested estimate for the method, from {scheme} grouped by patient, at "
        f"{study.label_fractions[-1]:.0%} of the labels. It describes the procedure that made this model, on "
        "patients like the study's; these very weights need an external validation, by `predict` with labels.",
        *(
            ["If this method was picked for having the best outer score of several, the estimate is optimistic."]
            if len(study.methods) > 1
            else []
        ),
        "",
        "| metric | mean | 95% interval |",
        "|---|---|---|",
        *(
            f"| {row['metric']} | {_number(row['mean'])} | {_number(row['ci_low'])} to {_number(row['ci_high'])} |"
            for row in model.estimate
        ),
        *(["", "The study's audit found:", ""] if state.audit else []),
        *(f"- {_text(finding.summary)}" for finding in state.audit),
        "",
        "## Use",
        "",
        "    nestfold predict MODEL MANIFEST --out DIR" + (" --recipe FILE" if model.recipe_hash else ""),
        "",
        f"It takes {state.kind}s, and prepares them as in training (`preprocessing.json`).",
        _text(describe(state.preprocessing)),
        *filter(None, [mark_caveat(state.preprocessing)]),
        "It has no calibration and no threshold, as its method ran no inner fits."
        if model.decision is None
        else "Its calibration was fitted on inner predictions."
        + (f" So was its threshold for {_text(model.positive)}, {threshold:.3g}." if threshold is not None else ""),
        "",
        "## Settings",
        "",
        "| setting | value |",
        "|---|---|",
        *(f"| {_text(name)} | {_text(value)} |" for name, value in {"recipe": model.recipe, **model.settings}.items()),
        "",
        f"Seed {study.seed}; data hash {state.data_hash[:16]}; "
        + ", ".join(f"{name} {version}" for name, version in model.versions.items())
        + ".",
    ]
    return "\n".join(lines) + "\n"


def _number(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3f}"


def _text(value: Any) -> str:
    return re.sub(r"([\\`*_\[\]<>|#&$~])", r"\\\1", " ".join(str(value).split()))
