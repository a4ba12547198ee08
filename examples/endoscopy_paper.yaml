# The protocol of Tai et al. (2024) for nasal endoscopy. The manifest has path, patient, label (normal, polyp or
# inverted papilloma), and each lesion as a mask, a box or a point.
data:
  manifest: cohort.csv
  size: 512
folds: {split: "7:1:2"}  # {outer: 5} gives a tighter estimate, with an SD and fold-based tests
seed: 0
baseline: no_curriculum
methods:
  curriculum: &paper
    recipe: curriculum
    model: inception_resnet_v2
    patch_size: 256
    patch_epochs: 25
    epochs: 25
    finetune: head
    batch_size: 8
    lr: 1e-3
  no_curriculum: &whole_images {<<: *paper, patch_epochs: 0, finetune: all}
  resnet152: {<<: *whole_images, model: resnet152}
