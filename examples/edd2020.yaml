# The curriculum against whole images alone, with a pretrained ResNet-18, on EDD2020. docs/results.md has the results.
note: >-
  EDD2020 has no patient ids, and its labels are confounded with its sources, so these scores are optimistic.
data:
  manifest: manifest.csv  # path, label, mask, source_prefix
  one_row_per_patient: true
  exclude: [EDD2020_AJ0020]  # the same pixels as EDD2020_AJ0019
  size: 224
  stretch: true
folds: {outer: 3, inner: shared}
seed: 0
baseline: whole_images
report: {subgroups: [source_prefix]}
methods:
  curriculum: &resnet
    recipe: curriculum
    model: resnet18.a1_in1k
    patch_size: 112
    patch_epochs: 4
    epochs: 4
    finetune: head-by-epochs  # as in the paper; `head` solves for the last layer, in less time
    batch_size: 16
    lr: {choice: [3e-4, 1e-3]}
  whole_images: {<<: *resnet, patch_epochs: 0, epochs: 6, finetune: all}
