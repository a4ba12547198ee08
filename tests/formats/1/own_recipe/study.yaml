note: Synthetic phantoms. These scores say nothing about real patients.
data: {manifest: manifest.csv, positive: ill, size: 8}
folds: {outer: 3, repeats: 2}
search: {candidates: 2}
methods:
  smoothed:
    recipe: own.py:Smoothed
    weights: start.safetensors
    epochs: 3
    smoothing:
      uniform: [0, 0.3]
  linear: {recipe: own.py:linear, epochs: 6, lr: 0.03}
report: {resamples: 100, readers: readers.csv}
