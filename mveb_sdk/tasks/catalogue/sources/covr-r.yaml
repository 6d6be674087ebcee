untidy_rows: keep
source: CoVR-R
license: apache-2.0
domains: [Web, Activity]
dataset: whybe-choi/CoVRRVT2VRetrieval@c4c64ba85adf72c1577fcb693dee0b1aa1ac8080
family: retrieval
shape: retrieval_tables
main_score: recall_at_5
clips: 7059
video_seconds: 80876.5

tasks:
  CoVRRVT2VRetrieval:
    category: vt2v
