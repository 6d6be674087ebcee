untidy_rows: keep
source: Breakfast
domains: [Activity, Instructional]
dataset: &main mteb/Breakfast@59a874899eb241993794a3454c37829727c3b559
clips: 433
video_seconds: 62710.1

tasks:
  BreakfastClassification:
    family: classification
    category: v2c
  BreakfastZeroShot:
    dataset: mteb/BreakfastZeroShot@942566b24f1f09a286a1c9adf2daaec9c0200580
    family: zero_shot
    shape: retrieval_tables
    category: v2t
    paper:
      dataset: *main
      shape: labelled_rows
  BreakfastClustering:
    family: clustering
    category: v2c
  BreakfastPairClassification:
    dataset: mteb/Breakfast-PC-V@5c29a53b9045d7bc862d68ff56db3eeb7aaed069
    family: pair_classification
    category: v2v
    columns: {video: video1}
    target_columns: {video: video2}
    clips: 1732
    video_seconds: 249852.0
