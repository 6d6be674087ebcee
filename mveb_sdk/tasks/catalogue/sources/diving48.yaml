untidy_rows: keep
source: Diving48
domains: [Activity, Sport]
languages: [zxx-Zxxx]
family: classification
train_split: train
steps:
  - {op: stratified_subsample, column: label, n: 2048}

tasks:
  Diving48Classification.V1:
    dataset: mteb/diving48@99b1f700c7675268169dcedc439e779e55fe7471
    category: v2c
    clips: 17991
    video_seconds: 78716.6
  Diving48Classification.V2:
    dataset: mteb/diving48v2@21edd1210183fc59d2576fa5d0145b8ead87e767
    version: 2
    category: v2c
    supersedes: Diving48Classification.V1
    clips: 16997
    video_seconds: 75043.1
