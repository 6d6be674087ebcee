untidy_rows: keep
source: IntPhys 2
license: cc-by-nc-4.0
domains: [Constructed]
dataset: mteb/IntPhys2VideoZeroShot-retrieval@ffab298f50228ca6998ed1ff0d6021df1365aee2
family: zero_shot
shape: retrieval_tables
clips: 1012
video_seconds: 10902.3

tasks:
  IntPhys2VideoZeroShot:
    category: v2t
    prompt: Represent the input for physical plausibility classification.
