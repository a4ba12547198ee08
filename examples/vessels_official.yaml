# A model for VesselMNIST3D's official test rows, from its train and val rows alone. docs/results.md has the commands.
note: VesselMNIST3D's segments come from 103 brains and carry no patient ids, so these scores may be optimistic.
data:
  manifest: train_and_val.csv  # path, label
  one_row_per_patient: true
  positive: aneurysm
  size: 28
  stretch: true
  intensity: minmax
folds: {split: "6:2:2"}
seed: 0
search: {candidates: 4}
methods:
  resnet:
    recipe: contrastive
    loss: ce
    depth: 10
    width: 16
    stem: {choice: [hara, gentle]}
    augment: {choice: [false, true]}
    symmetries: all
    balanced_batches: true
    test_flips: true
    schedule: one-cycle
    lr: 3e-3
    weight_decay: 0.05
    batch_size: 32
    epochs: 60
