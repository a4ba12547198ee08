import numpy as np

from orchestrator.evaluation.tables.lesions import lesion_tables
from tests.orchestrator.evaluation.shortcuts import scored_run


def test_peaks_are_matched_to_their_own_samples_lesions(run):
    values = lesion_tables(scored_run(run))["gradcam"]
    assert values[["mean", "chance"]].to_numpy().tolist() == [[1, 1 / 16]] * 2
    for file in (run / "fits").iterdir():
        record = dict(np.load(file))
        np.savez(
            file, **record | {"gradcam": record["gradcam"] * (np.arange(len(record["gradcam"])) % 2)[:, None, None]}
        )
    values = lesion_tables(scored_run(run))["gradcam"]
    assert values[["mean", "blank_maps"]].to_numpy().tolist() == [[0.5, 60]] * 2
