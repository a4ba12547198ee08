"""Synthetic predictions with known truth, and run folders laid out as docs/run-folder.md describes."""

import json

import numpy as np
import pandas as pd
from scipy.special import softmax

from orchestrator.evaluation.cases import Arm, Cases, probabilities_of
from orchestrator.storage.records import FitStore
from trainables.contract.request import FitResult

TWO = ("anomaly", "normal")
HOSTILE = ("=1+1", "<b>bold</b>", "a_b & 5%", "../x", "$\\frac{x$", "_폴립 é\x07 [1]|#N/A")


def cohort_rows(generator, patients=60, folds=5, classes=TWO, sides=2):
    """A patient's sides share their label 60% of the time, and otherwise draw it afresh. The first class is rarest."""
    shares = np.arange(1, len(classes) + 1) / np.arange(1, len(classes) + 1).sum()
    own = generator.choice(len(classes), (patients, sides), p=shares)
    labels = np.where(generator.random((patients, 1)) < 0.6, own[:, :1], own)
    outer = np.empty(patients, int)
    outer[np.lexsort([generator.random(patients), *np.sort(labels).T])] = np.arange(patients) % folds
    ids = np.repeat([f"PAT{number:05d}" for number in range(patients)], sides)
    rows = {"repeat": 0, "outer": outer.repeat(sides), "patient": ids, "label": np.array(classes)[labels.ravel()]}
    return pd.DataFrame(rows | {"sample": [f"{id}-{i % sides}" for i, id in enumerate(ids)]})


def shared_noise(generator, rows, classes):
    """Unit variance, 70% of it common to a patient's samples."""
    patients = pd.factorize(rows["patient"])[0]
    common = generator.normal(size=(patients.max() + 1, classes))[patients]
    return 0.7**0.5 * common + 0.3**0.5 * generator.normal(size=common.shape)


def probabilities(generator, rows, classes=TWO, skill=1.5, noise=None):
    truth = rows["label"].to_numpy()[:, None] == np.array(classes)
    own = shared_noise(generator, rows, len(classes))
    return softmax(np.reshape(skill, (-1, 1)) * truth + (own if noise is None else 0.8 * noise + 0.6 * own), axis=1)


def cases_and_arm(generator, skill=1.5, classes=TWO, **design):
    cases = Cases.in_order(cohort_rows(generator, classes=classes, **design), list(classes), positive_of(classes))
    return cases, Arm("model", 1.0, probabilities(generator, cases.rows, classes, skill))


def positive_of(classes):
    return classes[0] if len(classes) == 2 else None


def with_probabilities(rows, values, classes, **columns):
    return rows.assign(**columns, **{f"p_{name}": values[:, c] for c, name in enumerate(classes)})


def predictions_table(methods=("plain", "better"), fractions=(1.0,), classes=TWO, seed=0, step=0.5, **design):
    """Each method is `step` more skilled than the one before, and fewer labels cost skill."""
    generator = np.random.default_rng(seed)
    rows = cohort_rows(generator, classes=classes, **design)
    noise = shared_noise(generator, rows, len(classes))
    return pd.concat(
        [
            with_probabilities(
                rows,
                probabilities(generator, rows, classes, (1 + step * i) * fraction, noise),
                classes,
                method=method,
                fraction=fraction,
            )
            for i, method in enumerate(methods)
            for fraction in fractions
        ],
        ignore_index=True,
    )


def readers_table(rows, classes=TWO, names=("R1", "R2", "R3"), seed=0):
    generator, rows = np.random.default_rng(seed), rows.drop_duplicates("sample")
    answers = [
        np.array(classes)[probabilities(generator, rows, classes, 1 + i / 2).argmax(1)] for i in range(len(names))
    ]
    return pd.concat(
        pd.DataFrame({"sample": rows["sample"], "reader": name, "group": "senior" if i else "junior", "answer": said})
        for i, (name, said) in enumerate(zip(names, answers, strict=True))
    )


def write_run(
    folder, methods=("plain", "better"), fractions=(1.0,), classes=TWO, *, kind="volume", report=None, **design
):
    """Every method searches `lr`. Each map peaks on the bright block, which in images is also the marked lesion."""
    classes, generator = sorted(classes), np.random.default_rng(1)
    predictions = predictions_table(methods, fractions, classes, **design).drop(columns="repeat")
    rows = predictions.drop_duplicates("sample")[["sample", "patient", "label", "outer"]].reset_index(drop=True)
    maps = _write_prepared(folder / "prepared", rows, classes, kind, generator)
    tables = {name: [] for name in ("inner_predictions", "search", "outer_fits", "curves")}
    for n, ((method, fraction, outer), own) in enumerate(predictions.groupby(["method", "fraction", "outer"])):
        where = {"method": method, "fraction": fraction, "outer": outer}
        rest = rows[rows["outer"] != outer].rename(columns={"outer": "inner"})
        inner = probabilities(generator, rest, classes, 1 + methods.index(method) / 2)
        tables["inner_predictions"].append(with_probabilities(rest, inner, classes, **where))
        rates = 10 ** generator.uniform(-5, -2, 6)
        tried = [(i, 1 / 3, 0.8 + np.log10(lr) / 30, False, json.dumps({"lr": lr})) for i, lr in enumerate(rates)]
        tried.append((rates.argmax(), 1.0, 0.8, True, json.dumps({"lr": rates.max()})))
        columns = ["candidate", "budget", "score", "chosen", "settings"]
        tables["search"].append(pd.DataFrame(tried, columns=columns).assign(**where, source="shared"))
        tables["outer_fits"].append(pd.DataFrame([where | {"settings": "{}", "status": "done", "key": f"key{n}"}]))
        losses = 0.7 * 0.8 ** np.arange(9) + generator.normal(0, 0.02, 9)
        tables["curves"].append(pd.DataFrame(where | {"stage": "train", "epoch": range(9), "loss": losses}))
        embeddings = np.log(probabilities_of(own, classes)) @ generator.normal(size=(len(classes), 16))
        result = FitResult(
            probabilities_of(own, classes), [], embeddings=embeddings, gradcam=maps[rows["outer"] == outer]
        )
        FitStore(folder).keep(f"key{n}", result, 1.0)
    written = {name: pd.concat(parts) for name, parts in tables.items()}
    written |= {"predictions": predictions, "folds": rows.assign(min_fraction=min(fractions))}
    timing = {"held_out": "0", "budget": 1.0, "seconds": 1.0, "finished": "", "role": "outer"}
    for name, table in (written | {"fits": written["outer_fits"].assign(**timing)}).items():
        table.to_csv(folder / f"{name}.csv", index=False)
    recipe = (
        {"recipe": "contrastive"}
        if kind == "volume"
        else {"recipe": "curriculum", "pretrained": True, "weights": "/home/secret/w.pt"}
    )
    study = {
        "data": {"manifest": "/home/secret/cohort.csv", "one_row_per_patient": False, "template": None},
        "folds": {"outer": int(rows["outer"].nunique()), "inner": "shared", "repeats": 1, "split": None},
        "seed": 0,
        "note": "Synthetic data.",
        "label_fractions": list(fractions),
        "baseline": methods[0],
        "search": {"candidates": 6, "metric": "auroc", "halving": True},
        "methods": {name: recipe | {"epochs": 9, "lr": {"log": [1e-5, 1e-2]}} for name in methods},
        "report": {"resamples": 200} | (report or {}),
    }
    state = {"format_version": 1, "complete": True, "fits_done": n + 1, "fits_planned": n + 1, "study": study}
    state |= {"classes": classes, "positive": positive_of(classes), "kind": kind, "size": 16, "own_folds": False}
    state |= {"data_hash": "ab" * 32, "precision": "float32", "device": "cpu", "versions": {"nestfold": "0.1.0"}}
    state |= {"fits_failed": 0, "seconds_left": None, "recipe_files": {}}
    state["audit"] = [
        {"kind": "near_copies", "summary": "One pair of near copies.", "details": ["PAT00001-0 PAT00002-0"]}
    ]
    (folder / "run.json").write_text(json.dumps(state))
    return folder


def _write_prepared(folder, rows, classes, kind, generator):
    folder.mkdir(parents=True)
    axes = 3 if kind == "volume" else 2
    maps = np.zeros((len(rows), *[4] * axes), np.float32)
    maps[(np.arange(len(rows)), *generator.integers(4, size=(axes, len(rows))))] = 1
    blocks = np.kron(maps, np.ones((1, *[4] * axes), np.float32))
    pixels = (0.2 + 0.5 * blocks + 0.2 * generator.random(blocks.shape))[:, None]
    if kind == "volume":
        np.save(folder / "pixels.npy", (2 * pixels - 1).astype(np.float16))
    else:
        np.save(folder / "pixels.npy", (255 * pixels.repeat(3, 1)).astype(np.uint8))
        np.save(folder / "lesion_masks.npy", np.packbits(blocks > 0, axis=-1))
    numbers = pd.factorize(rows["patient"])[0]
    samples = rows.drop(columns="outer").assign(
        site=np.where(numbers % 2, "north", "south"), age=(20 + numbers * 7 % 60).astype(str), record=rows["patient"]
    )
    lesions = [[] if kind == "volume" else [[0, 0, 16, 16]]] * len(rows)
    index = {"kind": kind, "classes": classes, "positive": positive_of(classes), "samples": samples.to_dict("list")}
    (folder / "cohort.json").write_text(json.dumps(index | {"pixel_hashes": [""] * len(rows), "lesions": lesions}))
    return maps


def edit_table(run, name, change):
    change(pd.read_csv(run / f"{name}.csv")).to_csv(run / f"{name}.csv", index=False)


def edit_state(run, change):
    state = json.loads((run / "run.json").read_text())
    change(state)
    (run / "run.json").write_text(json.dumps(state))


CLEAN = predictions_table(patients=20, folds=2)


def with_cell(table, column, value, row=0):
    table = table.reset_index(drop=True).astype({column: object})
    table.loc[row, column] = value
    return table
