note: Synthetic phantoms. These scores say nothing about real patients.
data:
  manifest: sinuses.csv
  positive: anomaly
  size: 8
  template: template.nii.gz
  regions:
    left:
      min: [-47, 28, -66]
      max: [-3, 76, -18]
    right:
      min: [3, 28, -66]
      max: [47, 76, -18]
      mirror: true
folds: {outer: 3}
label_fractions: [0.7, 1.0]
methods:
  supcon_ce:
    recipe: contrastive
    depth: 10
    width: 2
    epochs: 12
    batch_size: 16
    lr:
      choice: [0.001, 0.01]
report:
  resamples: 100
  subgroups: [site]
