untidy_rows: keep
source: ConViS-Bench
license: cc-by-nc-4.0
domains: [Activity, Web]
dataset: omkar334/ConViS-Bench-MTEB@471a47998dd0391e261c32c33d471fe7f4b41921
family: retrieval
task_type: Any2AnyReranking
shape: retrieval_tables
main_score: hit_rate_at_1
clips: 375
video_seconds: 11416.6

tasks:
  ConViSBenchVT2VReranking:
    category: vt2v
    prompt:
      query: Given a video and a concept, retrieve the video that is most similar to it with respect to that concept.
