note: Synthetic phantoms. These scores say nothing about real patients.
data: {manifest: endoscopy.csv, size: 32}
folds: {split: 3:1:1}
methods:
  curriculum:
    recipe: curriculum
    model: test_efficientnet
    pretrained: false
    batch_size: 16
    patch_size: 24
    patch_epochs: 6
    epochs: 6
    finetune: all
    lr:
      choice: [0.001, 0.01]
report: {resamples: 100}
