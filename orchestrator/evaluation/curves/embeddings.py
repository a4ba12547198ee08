"""A t-SNE map of how one outer model embeds its held-out samples."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from orchestrator.evaluation.cases import Arm
from orchestrator.evaluation.inputs.saved_run import SavedRun

MOST_EMBEDDED, FEWEST_EMBEDDED = 300, 8
PERPLEXITY, LEARNING_RATE, ITERATIONS = 30, 200, 1000  # the sinus paper's


@dataclass(frozen=True, eq=False)
class EmbeddingMap:
    positions: np.ndarray  # (samples, 2)
    labels: np.ndarray
    perplexity: int


def embedding_map(run: SavedRun, arm: Arm) -> EmbeddingMap | None:
    predictions, embeddings = next(run.outer_arrays(arm, "embeddings"), (pd.DataFrame(), np.empty(0)))
    if len(embeddings) < FEWEST_EMBEDDED or not np.isfinite(embeddings).all():
        return None
    kept = np.sort(np.random.default_rng(0).permutation(len(embeddings))[:MOST_EMBEDDED])
    # A perplexity near the number of samples makes them all equally near, and the map a lattice.
    perplexity = min(PERPLEXITY, len(kept) // 2)
    positions = tsne(embeddings[kept].reshape(len(kept), -1), perplexity)
    return EmbeddingMap(positions, predictions["label"].to_numpy()[kept], perplexity)


def tsne(points: np.ndarray, perplexity: int) -> np.ndarray:
    if not np.ptp(points, axis=0).any():  # a collapsed encoder, whose principal components are undefined
        return np.zeros((len(points), 2))
    from sklearn.manifold import TSNE  # here, as the import takes most of a second

    start = "pca" if points.shape[1] > 1 else "random"
    model = TSNE(perplexity=perplexity, learning_rate=LEARNING_RATE, max_iter=ITERATIONS, init=start, random_state=0)
    with threadpool_limits(1):  # at this size, more threads only wait for each other
        return model.fit_transform(points.astype(float))
