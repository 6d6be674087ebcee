untidy_rows: keep
source: InsAVE-80K
domains: [Scene, Spoken, Web]
dataset: myang333/InsAVE80KVT2VRetrieval@8bf85ebf9183bde4217688c3cc1ba0e8de4b95b7
family: retrieval
shape: retrieval_tables
clips: 3000
video_seconds: 13918.3

tasks:
  InsAVE80KVT2VRetrieval:
    category: vt2v
    prompt:
      query: Given a source video and an editing instruction, retrieve the video that results from applying the instruction to the source video.
