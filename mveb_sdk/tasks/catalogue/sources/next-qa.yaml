untidy_rows: keep
source: NExT-QA
license: cc-by-4.0
domains: [Activity, Web]
dataset: mteb/NExT-QA@18efe467c7dfd207d3e1cd6642d5ba3b31e8b25d
family: qa
columns: {text: question}
clips: 993
video_seconds: 39190.5

tasks:
  NExTQAVideoCentricQA:
    category: vt2t
