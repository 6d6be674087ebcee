untidy_rows: keep
source: LIBERO
license: cc-by-4.0
domains: [Robotics, Scene]
languages: [zxx-Zxxx]
family: retrieval
shape: retrieval_tables

tasks:
  LIBEROI2VRetrieval:
    dataset: ZhixuLi/LIBERO-I2V@1c9b26903c22ec4eeb1a8868073502d528498520
    category: i2v
    prompt:
      query: Retrieve robot manipulation videos that accomplish the task whose completed goal state is shown in the image.
    clips: 1293
    video_seconds: 20667.0
  LIBEROV2IRetrieval:
    dataset: ZhixuLi/LIBERO-V2I@5f27ced35197d6d8f7f7f55f49fbb3ff79751c08
    category: v2i
    prompt:
      query: Retrieve goal-state images showing the completed outcome of the task performed in the robot manipulation video.
    clips: 400
    video_seconds: 6679.5
