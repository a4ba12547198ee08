"""Ensembles from played fits, and the leak tests of `finetune` and `ensemble` from real ones."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from orchestrator.commands.prepare import prepared_run
from orchestrator.execution.session import Session
from orchestrator.observer import Observer
from orchestrator.search.ensembles import Ensembles
from orchestrator.search.results import result_tables
from orchestrator.storage.records import FitStore
from orchestrator.study.reading import build_study
from tests.cohorts import save_volume, table
from tests.in_process import without_ray_or_figures
from tests.orchestrator.plans import SAMPLES, played_result, schedule_of

PLAYED = {
    "good": {"recipe": "contrastive", "lr": 1e-3},
    "useless": {"recipe": "contrastive", "lr": 1e-5},
    "both": {"recipe": "ensemble"},
}
REAL = {
    "clinical": {"recipe": "table", "columns": ["age"], "strength": 1},
    "network": {"recipe": "finetune", "width": 4, "epochs": 1, "stem": "gentle"},
    "ensemble": {"recipe": "ensemble"},
}


def played_tables(folder, failing=None, **sections):
    schedule = schedule_of(folder, methods=PLAYED, search={"validate_fixed": False}, **sections)
    while schedule.peek():
        if (fit := schedule.take()).method == failing:
            schedule.fail(fit, "no memory")
        else:
            FitStore(folder).keep(fit.key, played_result(schedule, fit), 1.0)
            schedule.collect(fit)
    return schedule, result_tables(schedule, ["a", "b"], Ensembles(SAMPLES["patient"].to_numpy(str)))


@pytest.mark.parametrize("folds", [{"outer": 3}, {"outer": 2, "inner": 2, "refit": False}, {"split": "6:2:2"}])
def test_it_predicts_its_members_rows_with_no_fit_of_its_own(tmp_path, folds):
    _, tables = played_tables(tmp_path, folds=folds, label_fractions=[0.7, 1])
    assert set(tables["fits"]["method"]) == {"good", "useless"}
    for name in ("predictions", "inner_predictions"):
        good, both = (tables[name].query(f"method == '{one}'").drop(columns="method") for one in ("good", "both"))
        assert len(good) and good.drop(columns=["p_a", "p_b"]).values.tolist() == (
            both.drop(columns=["p_a", "p_b"]).values.tolist()
        )
    assert tables["ensembles"].query("member == 'good'")["weight"].min() > 0.9


def test_a_failed_member_leaves_it_without_predictions_and_is_named(tmp_path):
    schedule, tables = played_tables(tmp_path, failing="useless", folds={"outer": 3})
    assert not schedule.complete and set(tables["predictions"]["method"]) == {"good"} and tables["ensembles"].empty
    assert "of useless failed:\nno memory" in "".join(schedule.causes_of_failure())


def run_real(folder, rows, volumes, methods=REAL, **data):
    """As far as the run folder's tables."""
    folder.mkdir()
    for number, voxels in enumerate(volumes):
        save_volume(folder / f"{number:03d}.nii", voxels)
    rows.assign(path=[f"{number:03d}.nii" for number in range(len(rows))]).to_csv(folder / "m.csv", index=False)
    data = {"manifest": "m.csv", "positive": "ill", "size": 8, **data}
    study = build_study({"data": data, "methods": methods, "precision": "float32"}, folder)
    with without_ray_or_figures(), prepared_run(study, folder / "run", Observer(), 1) as run:
        run.runner.require_complete(
            run.runner.fit(run.replayed, Session(None, 1, run.runner.study.resources), run.writer.save)
        )
    return folder / "run"


@pytest.mark.slow
def test_a_test_folds_labels_columns_and_other_images_change_nothing_for_a_case_in_it(tmp_path):
    generator, number = np.random.default_rng(0), np.arange(48)
    ill, others = number // 4 % 2, (number % 4 == 0) & (number > 0)
    rows = pd.DataFrame({"patient": number, "fold": number % 4, "label": np.where(ill, "ill", "well")})
    rows["age"] = (50 + 8 * ill + 8 * generator.normal(size=48)).round()
    volumes = generator.normal(size=(48, 8, 8, 8))
    volumes[:, 2:6, 2:6, 2:6] += ill[:, None, None, None]
    calm = run_real(tmp_path / "calm", rows, volumes)
    rows.loc[rows["fold"] == 0, "label"] = np.where(number[:12] % 3, "ill", "well")
    rows.loc[others, "age"] += 30
    volumes[others] = generator.exponential(size=(11, 8, 8, 8))
    spoilt = run_real(tmp_path / "spoilt", rows, volumes)

    before, after = (table(run, "predictions") for run in (calm, spoilt))
    same = before["p_ill"] == after["p_ill"]
    assert before[same][["method", "sample"]].values.tolist() == [[method, "000"] for method in REAL]
    for name in ("inner_predictions", "ensembles"):
        before, after = (table(run, name).query("outer == '0'") for run in (calm, spoilt))
        assert len(before) and before.equals(after)


@pytest.mark.slow
def test_twins_with_random_labels_score_chance(tmp_path):
    """As a control, some other twins are passed off as two patients, in different folds."""
    generator, pair = np.random.default_rng(0), np.arange(200) // 2
    leaky, second = pair >= 70, np.arange(200) % 2
    rows = pd.DataFrame({"patient": pair + 1000 * leaky * second, "fold": (pair + leaky * second) % 3})
    rows = rows.assign(label=generator.choice(["ill", "well"], 100)[pair], age=generator.integers(40, 80, 100)[pair])
    volumes = generator.normal(size=(100, 8, 8, 8))[pair] + 0.01 * generator.normal(size=(200, 8, 8, 8))
    memoriser = REAL["network"] | {"width": 8, "epochs": 6, "augment": False, "balanced_batches": False}
    run = run_real(tmp_path / "twins", rows, volumes, REAL | {"network": memoriser}, near_copies="ignore")
    predictions = pd.read_csv(run / "predictions.csv")
    for method in ("network", "ensemble"):
        own = predictions[predictions["method"] == method].sort_values("sample")
        honest, leaked = (roc_auc_score(own["label"][its] == "ill", own["p_ill"][its]) for its in (~leaky, leaky))
        assert 0.35 < honest < 0.65 and (method == "ensemble" or leaked > 0.7), (method, honest, leaked)
