# The sinus paper's five methods and three label fractions, with a small network, on 399 volumes of VesselMNIST3D that
# have the paper's class counts. docs/results.md has the results.
note: VesselMNIST3D's segments come from 103 brains and carry no patient ids, so these scores may be optimistic.
data:
  manifest: cohort399.csv  # path, label
  one_row_per_patient: true
  positive: aneurysm
  size: 28
  stretch: true
  intensity: minmax
folds: {outer: 5, inner: shared}
seed: 0
label_fractions: [0.6, 0.8, 1.0]
equal_steps: false  # as in the paper
baseline: supcon_ce
search: {candidates: 9, metric: auroc}
methods:
  ce: &small
    recipe: contrastive
    loss: ce
    depth: 10
    width: 8
    epochs: 12
    batch_size: {choice: [16, 32]}
    lr: {log: [3e-4, 1e-2]}
  ce_augmented: {<<: *small, augment: true}
  simclr: &contrastive
    <<: *small
    loss: simclr
    temperature: {log: [0.03, 0.5]}
  supcon: {<<: *contrastive, loss: supcon}
  supcon_ce: {<<: *contrastive, loss: supcon+ce}
