"""The evaluation's steps in one call each."""

import numpy as np
import pandas as pd

from orchestrator.evaluation.analysis import analyse
from orchestrator.evaluation.cases import Arm, Results
from orchestrator.evaluation.inputs.predictions_file import read_predictions
from orchestrator.evaluation.inputs.run_results import run_results
from orchestrator.evaluation.inputs.saved_run import SavedRun
from orchestrator.evaluation.scored import Scored
from orchestrator.evaluation.statistics.resampling import Bootstrap
from orchestrator.study.report_settings import ReportSettings
from tests.orchestrator.evaluation.synthetic import cases_and_arm, probabilities, readers_table, write_run


def analysis_of(cases, arms, **options):
    options = {"settings": ReportSettings(resamples=200), "samples": pd.DataFrame()} | options
    return analyse(Results(cases, arms, arms[0].method, **options))


def tables_of(cases, arms, **options):
    return analysis_of(cases, arms, **options).tables


def scored_run(run):
    saved = SavedRun(run)
    return Scored.of(run_results(saved), saved)


def arms_with_skills(*skills, **design):
    """Cases, and the arms “a”, “b” and so on."""
    generator = np.random.default_rng(0)
    cases, _ = cases_and_arm(generator, **design)
    named = zip("abcd", skills, strict=False)
    return cases, [Arm(name, 1.0, probabilities(generator, cases.rows, skill=skill)) for name, skill in named]


def better(run):
    return pd.read_csv(run / "predictions.csv").query("method == 'better' and fraction == 1")


def estimate(cases, arm, metric="auroc", resamples=2000):
    return Bootstrap(cases, resamples, 0).estimate([arm])[0][metric]


def read(tmp_path, table, positive="anomaly", baseline=None, subgroups=(), one_row=False, **saving):
    table.to_csv(tmp_path / "predictions.csv", index=False, **saving)
    settings = ReportSettings(subgroups=list(subgroups))
    return read_predictions(tmp_path / "predictions.csv", positive, baseline, settings, one_row).results


def write_full_run(folder):
    """A run with all that a report can show: fractions, marked lesions, subgroups and readers."""
    options = {"subgroups": ["site", "record"], "readers": str(folder / "readers.csv")}
    run = write_run(folder / "run", fractions=(0.5, 1.0), kind="image", report=options)
    readers_table(pd.read_csv(run / "folds.csv")).iloc[20:].to_csv(folder / "readers.csv", index=False)
    return run
