# A learning curve for one small network on 399 volumes of VesselMNIST3D. docs/results.md has the results.
note: VesselMNIST3D's segments come from 103 brains and carry no patient ids, so these scores may be optimistic.
data:
  manifest: cohort399.csv  # path, label
  one_row_per_patient: true
  positive: aneurysm
  size: 28
  stretch: true
  intensity: minmax
folds: {outer: 5, repeats: 3}
seed: 0
label_fractions: [0.6, 0.8, 1.0]
search: {validate_fixed: false}  # a curve needs no threshold, so the time goes to repeats
methods:
  resnet:
    recipe: contrastive
    loss: ce
    depth: 10
    width: 8
    symmetries: all
    balanced_batches: true
    test_flips: true
    schedule: one-cycle
    lr: 4e-3
    weight_decay: 0.05
    batch_size: 32
    epochs: 40
