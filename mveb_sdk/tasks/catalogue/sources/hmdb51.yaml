untidy_rows: keep
source: HMDB51
grounding: {group: V-grounded, basis: paper_summary}
domains: [Activity, Web]
dataset: &main mteb/HMDB51@7f9af5438a855e9348fb23ecb5ec740a9c21daf3
clips: 1530
video_seconds: 4833.8

tasks:
  HMDB51Classification:
    family: classification
    category: v2c
    train_split: train
    clips: 5098
    video_seconds: 16444.6
    known_issues:
      - 'Test clips that are also in the training split: 1 of 1,530.'
  HMDB51ZeroShot:
    dataset: mteb/HMDB51ZeroShot@5eb189854d674b9791514bc839d015050b92ff89
    family: zero_shot
    shape: retrieval_tables
    category: v2t
    paper:
      dataset: *main
      shape: labelled_rows
      underscores_to_spaces: true
  HMDB51Clustering:
    family: clustering
    category: v2c
