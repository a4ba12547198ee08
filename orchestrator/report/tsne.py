"""Exact t-SNE for one fold's few hundred points. Importing scikit-learn's takes longer than the rest of a report."""

import numpy as np

EXAGGERATED_STEPS, STEPS = 100, 400


def affinities(points: np.ndarray, perplexity: float) -> np.ndarray:
    """The joint probabilities of being neighbours."""
    distances = _squared_distances(points.astype(float))
    others = ~np.eye(len(points), dtype=bool)
    distances = (distances - distances.min(1, where=others, initial=np.inf, keepdims=True)) * others
    distances /= np.maximum(distances.mean(1, keepdims=True), 1e-300)
    low, high = np.full((len(points), 1), -20.0), np.full((len(points), 1), 20.0)
    for _ in range(25):  # bisect each point's log precision
        middle = (low + high) / 2
        near = np.exp(-distances * np.exp(middle)) * others
        total = near.sum(1, keepdims=True)
        near /= total
        too_wide = np.log(total) + np.exp(middle) * (near * distances).sum(1, keepdims=True) > np.log(perplexity)
        low, high = np.where(too_wide, middle, low), np.where(too_wide, high, middle)
    return (near + near.T) / (2 * len(points))


def tsne(points: np.ndarray, perplexity: float) -> np.ndarray:
    """Two coordinates for each point. It starts from the principal components, so it needs no seed."""
    target = affinities(points, perplexity).astype(np.float32)
    centred = points.astype(float) - points.mean(0, dtype=float)
    sizes, directions = np.linalg.eigh(centred @ centred.T)
    start = directions[:, :-3:-1] * np.sqrt(np.abs(sizes[:-3:-1]))
    positions = (1e-4 * start / max(start[:, 0].std(), 1e-30)).astype(np.float32)
    velocity, gains = np.zeros_like(positions), np.ones_like(positions)
    for step in range(STEPS):
        exaggeration, momentum = (4, 0.5) if step < EXAGGERATED_STEPS else (1, 0.8)
        kernel = 1 / (1 + _squared_distances(positions))
        np.fill_diagonal(kernel, 0)
        forces = (exaggeration * target - kernel / kernel.sum()) * kernel
        gradient = 4 * (forces.sum(1, keepdims=True) * positions - forces @ positions)
        gains = np.maximum(np.where(gradient * velocity < 0, gains + 0.2, gains * 0.8), 0.01)
        velocity = momentum * velocity - len(points) / 8 * gains * gradient
        positions += velocity
    return positions


def _squared_distances(points: np.ndarray) -> np.ndarray:
    lengths = (points**2).sum(1)
    return np.maximum(lengths[:, None] + lengths - 2 * points @ points.T.copy(), 0)
