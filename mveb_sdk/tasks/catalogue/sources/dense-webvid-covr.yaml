untidy_rows: keep
source: Dense-WebVid-CoVR
license: mit
domains: [Web]
dataset: nik1995/Dense-WebVid-CoVR@988f558c4497429f98b2b16789863aba403449d7
family: retrieval
shape: retrieval_tables
clips: 5110
video_seconds: 86459.1

tasks:
  DenseWebVidCoVRVT2VRetrieval:
    category: vt2v
    prompt:
      query: Given the reference video and editing text, retrieve the video that matches the composed query.
