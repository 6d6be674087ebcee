untidy_rows: keep
source: ManiSkill
license: apache-2.0
domains: [Robotics, Scene]
languages: [zxx-Zxxx]
family: retrieval
shape: retrieval_tables

tasks:
  ManiSkillI2VRetrieval:
    dataset: ZhixuLi/ManiSkill-I2V@6d8be5a8f7b0b77fae5c46edda399bd7ef739f2f
    category: i2v
    prompt:
      query: Retrieve the robot manipulation video showing the episode whose final goal state is depicted in the image, seen from a different viewpoint.
    clips: 1120
    video_seconds: 8859.0
  ManiSkillV2IRetrieval:
    dataset: ZhixuLi/ManiSkill-V2I@879e9072f1820c13e3deecf30eefc5b9fc45f593
    category: v2i
    prompt:
      query: Retrieve the goal-state image showing the final state of the manipulation episode in the video, seen from a different viewpoint.
    clips: 80
    video_seconds: 631.1
