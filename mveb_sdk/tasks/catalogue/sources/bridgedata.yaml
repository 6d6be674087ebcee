untidy_rows: keep
source: BridgeData
license: cc-by-4.0
domains: [Robotics, Scene]
languages: [zxx-Zxxx]
dataset: ZhixuLi/BridgeData-V2V@ee5a70b3f9242b328f134606b524dca7cb3c1fd0
family: retrieval
shape: retrieval_tables
clips: 3000
video_seconds: 24378.0

tasks:
  BridgeV2VRetrieval:
    category: v2v
    prompt:
      query: Retrieve the robot manipulation video showing the same episode from a different viewpoint.
