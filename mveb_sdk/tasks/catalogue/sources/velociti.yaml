untidy_rows: keep
source: VELOCITI
license: cc-by-nc-sa-4.0
domains: [Activity, Web]
dataset: yaswanth169/VELOCITI-PC@dfbe014eacf4507cb0fad6a66497f43d30ce8044
family: pair_classification
steps:
  - {op: join, config: videos, key: video_id, take: [video]}
clips: 11669
video_seconds: 116806.7

tasks:
  VELOCITIPairClassification:
    category: v2t
