untidy_rows: keep
source: VSC2022
license: cc-by-4.0
domains: [Web]
languages: [zxx-Zxxx]
dataset: dukesun99/VSC2022@ba6224b845a2181d3de4199aa4eeb8b5b874a1a3
family: retrieval
shape: retrieval_tables
main_score: map_at_10
clips: 4926
video_seconds: 185564.3

tasks:
  VSC2022Retrieval:
    category: v2v
    prompt:
      query: Retrieve the video that this query is a copy of.
