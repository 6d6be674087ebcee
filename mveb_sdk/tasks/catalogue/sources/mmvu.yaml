untidy_rows: keep
source: MMVU
license: cc-by-4.0
domains: [Academic, Medical, Engineering, Web]
dataset: mteb/MMVU-VQA@4c2b59cb04639eacbae2f6a2379e538d5696ab7a
family: qa
shape: retrieval_tables
k_values: [1, 3, 5]
clips: 625
video_seconds: 32429.8

tasks:
  MMVUVideoCentricQA:
    category: vt2t
