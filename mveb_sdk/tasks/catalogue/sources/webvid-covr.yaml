untidy_rows: keep
source: WebVid-CoVR
license: mit
domains: [Web]
dataset: deep9539/WebVid-CoVR@22f6c8c41e0e3a2b969be0e58df5217d7059ec1c
family: retrieval
shape: retrieval_tables
configs: {corpus: corpus, queries: queries, qrels: qrels}
main_score: recall_at_10
clips: 2555
video_seconds: 43289.5

tasks:
  WebVidCoVRIT2VRetrieval:
    category: it2v
    prompt:
      query: Given the reference image and editing text, retrieve the video that matches the composed query.
