untidy_rows: keep
source: Vinoground
license: apache-2.0
domains: [Activity, Web]
dataset: zachz/Vinoground-PC@5c011c8755517a299294686f3c87ad7ae4c93e4a
family: pair_classification
columns: {video: video1}
target_columns: {video: video2}
clips: 4000
video_seconds: 33330.5

tasks:
  VinogroundPairClassification:
    category: v2v
