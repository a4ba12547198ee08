# The protocol of Tai et al. (2024) for nasal endoscopy. The manifest has path, patient, label (normal, polyp or
# inverted papilloma), and each lesion as a mask, a box or a point.
#
# the paper's                    in the run folder
# Table 1, counts                tables/counts.csv
# Table 2, mean and SD           tables/class_fold_means.csv, fold_means.csv
# paired t-tests                 tables/paper_tests.csv
# Fig. 3, confusion, mean ROC    figures/confusion-*, roc-*
# Table 3 and Fig. 4, readers    tables/readers_per_class.csv, figures/readers-*
# Fig. 5, Grad-CAM               gradcam.html
data:
  manifest: cohort.csv
  size: 512
  stretch: true
# Five models on one test set. {outer: 5} would test every patient, and give narrower intervals.
folds: {split: "7:1:2", repeats: 5, refit: false}
seed: 0
baseline: no_curriculum
report: {readers: readers.csv}  # sample, reader, group, answer
methods:
  curriculum: &paper
    recipe: curriculum
    model: inception_resnet_v2
    patch_size: 256
    patch_epochs: 25
    epochs: 25
    finetune: head-by-epochs
    batch_size: 8
    lr: 1e-3
  no_curriculum: &whole_images {<<: *paper, patch_epochs: 0, finetune: all}
  resnet152: {<<: *whole_images, model: resnet152}
