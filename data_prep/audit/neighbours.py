"""Each vector's likely nearest neighbours, in time n log n: a forest of random projection trees."""

from collections.abc import Iterator

import numpy as np

TREES = 4
LEAF = 1024


def close_pairs(vectors: np.ndarray, scans: np.ndarray, patients: np.ndarray, least: float) -> np.ndarray:
    """Rows (i, j), i < j, of unit vectors whose product is `least` or more.

    In each tree a vector gets its best match from another patient, and its best from another scan of its own patient,
    so that a patient's many frames cannot crowd out a copy elsewhere.
    """
    generator, found = np.random.default_rng(0), []
    for _ in range(TREES if len(vectors) > LEAF else 1):
        for rows in _leaves(vectors, np.arange(len(vectors)), generator):
            leaf = vectors[rows].astype(np.float32)
            products = leaf @ leaf.T
            own = np.flatnonzero(patients[rows, None] == patients[rows])
            first, second = np.divmod(own, len(rows))
            own_products = np.where(scans[rows[first]] == scans[rows[second]], -1, products.flat[own])
            products.flat[own] = -1
            best = products.argmax(axis=1)
            close = products[np.arange(len(rows)), best] >= least
            found.append(np.column_stack([rows[close], rows[best[close]]]))

            ranked = np.flatnonzero(own_products >= least)
            ranked = ranked[np.argsort(-own_products[ranked], kind="stable")]
            ranked = ranked[np.unique(first[ranked], return_index=True)[1]]
            found.append(np.column_stack([rows[first[ranked]], rows[second[ranked]]]))
    pairs = np.concatenate(found)
    return np.column_stack(np.divmod(np.unique(pairs.min(axis=1) * len(vectors) + pairs.max(axis=1)), len(vectors)))


def _leaves(vectors: np.ndarray, rows: np.ndarray, generator: np.random.Generator) -> Iterator[np.ndarray]:
    if len(rows) <= LEAF:
        yield rows
        return
    one, other = vectors[generator.choice(rows, 2, replace=False)].astype(np.float32)
    order = np.argpartition(vectors[rows] @ (one - other), len(rows) // 2)
    for half in np.split(rows[order], [len(rows) // 2]):
        yield from _leaves(vectors, half, generator)
