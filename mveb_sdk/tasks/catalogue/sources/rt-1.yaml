untidy_rows: keep
source: RT-1
license: apache-2.0
domains: [Robotics, Scene]
family: retrieval
shape: retrieval_tables

tasks:
  RT1T2VRetrieval:
    dataset: ZhixuLi/RT1-T2V@8cfc2e1eb9e73c8f0f9799fe9832e5288d864ac2
    category: t2v
    prompt:
      query: Retrieve robot manipulation videos of episodes performing the given instruction.
    clips: 1500
    video_seconds: 21038.7
  RT1V2TRetrieval:
    dataset: ZhixuLi/RT1-V2T@af3155fd08e9c208e37102ca1f4ffb0c11d53784
    category: v2t
    prompt:
      query: Retrieve the language instruction that the robot manipulation video performs.
    clips: 300
    video_seconds: 4220.3
