untidy_rows: keep
source: EVVE
domains: [Web]
languages: [zxx-Zxxx]
dataset: Cerru02/EVVE@0a7d35a4358992882a9989a4e64d1f1ce7a7c78c
family: retrieval
shape: retrieval_tables
main_score: evve_avg_map
k_values: [1, 3, 5, 10, 20, 100, 1000, 1644]
events: {column: event, ignored_column: ignored_corpus_ids}
clips: 2110
video_seconds: 495607.9

tasks:
  EVVERetrieval:
    category: v2v
    prompt:
      query: Retrieve other videos depicting the same specific real-world event.
