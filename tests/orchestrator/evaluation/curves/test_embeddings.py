import numpy as np
import pytest
from sklearn.metrics import silhouette_score

from orchestrator.evaluation.curves import embeddings
from orchestrator.evaluation.curves.embeddings import embedding_map, tsne
from orchestrator.evaluation.inputs.run_results import run_results
from orchestrator.evaluation.inputs.saved_run import SavedRun


def test_each_point_of_the_map_keeps_its_own_label(run, monkeypatch):
    monkeypatch.setattr(embeddings, "MOST_EMBEDDED", 19)
    saved = SavedRun(run)
    arm = run_results(saved).leading_arms[0]
    labels = next(saved.outer_arrays(arm, "embeddings"))[0]["label"].to_numpy()
    apart = np.random.default_rng(0).normal(size=(len(labels), 5)) + 20 * (labels == "normal")[:, None]
    for file in (run / "fits").iterdir():
        np.savez(file, **dict(np.load(file)) | {"embeddings": apart})
    found = embedding_map(saved, arm)
    assert (len(found.labels), found.perplexity) == (19, 9)
    assert silhouette_score(found.positions, found.labels) > 0.5


@pytest.mark.parametrize("points", [np.ones((12, 4)), np.arange(12.0)[:, None]], ids=["collapsed", "one feature"])
def test_degenerate_features_have_a_finite_map(points):
    positions = tsne(points, 3)
    assert positions.shape == (12, 2)
    assert np.isfinite(positions).all()
