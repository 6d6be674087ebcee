untidy_rows: keep
source: DROID
license: cc-by-4.0
domains: [Scene]
dataset: ZhixuLi/DROID-IT2V@ed5e541975b322cc9d9784fafc18d69ab04ef534
family: retrieval
shape: retrieval_tables
clips: 1500
video_seconds: 27568.5

tasks:
  DROIDIT2VRetrieval:
    category: it2v
    prompt:
      query: Given the initial scene image and the task instruction, retrieve the video of the robot performing the instruction in that scene.
