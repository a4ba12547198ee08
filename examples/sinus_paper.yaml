# The protocol of Bhattacharya et al. (2022) for maxillary sinus MRI. The manifest has a row for each sinus:
# path, patient, region (left or right), label (normal or anomaly).
#
# the paper's                    in the run folder
# Table 1, mean and SD           tables/fold_means.csv
# permutation tests              tables/paper_tests.csv
# Fig. 2, crops of the scans     prepared/qc.html
# Fig. 3, precision-recall       figures/precision-recall.*
# Fig. 3, AUPRC by labels        figures/label-efficiency-auprc.*
# Fig. 3, t-SNE                  figures/tsne-*
data:
  manifest: cohort.csv
  positive: anomaly
  size: 32
  stretch: true
  intensity: minmax
  template: template.nii.gz
  regions:  # RAS mm, model-labelled on pydeface's mean head: redraw them for another template
    left:  {min: [-51, 36, -88], max: [-5, 91, -31]}
    right: {min: [2, 36, -88], max: [48, 91, -31], mirror: true}
folds: {outer: 5, inner: 5, refit: false}  # of 399 samples, 255 train, 64 validate and 80 test
seed: 0
label_fractions: [0.6, 0.8, 1.0]
equal_steps: false  # 200 epochs at every fraction, so fewer labels also mean less training
baseline: supcon_ce
search: {candidates: 16, metric: auroc}
methods:
  ce: &paper
    recipe: contrastive
    loss: ce
    depth: 18
    width: 64
    epochs: 200
    batch_size: {choice: [32, 64, 128]}  # the paper settled on 128
    lr: {log: [1e-5, 1e-2]}              # and 1e-4
  ce_augmented: {<<: *paper, augment: true}
  simclr: &contrastive
    <<: *paper
    loss: simclr
    temperature: {log: [0.03, 0.5]}      # and 0.1
  supcon: {<<: *contrastive, loss: supcon}
  supcon_ce: {<<: *contrastive, loss: supcon+ce}
