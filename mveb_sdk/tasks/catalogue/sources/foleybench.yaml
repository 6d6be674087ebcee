untidy_rows: keep
source: FoleyBench
license: cc-by-nc-sa-4.0
domains: [Scene, AudioScene, Web]
dataset: mteb/FoleyBench@0398a0760b12bc3d142c0fc79ce100ee283c84d1
family: retrieval
shape: retrieval_tables
clips: 5000
video_seconds: 47771.8

groups:
  - tasks:
      FoleyBenchA2VRetrieval:
        languages: [zxx-Zxxx]
        category: a2v
        steps:
          - {op: swap_sides}
        prompt:
          query: Retrieve the silent video that matches this sound.
      FoleyBenchV2ARetrieval:
        languages: [zxx-Zxxx]
        category: v2a
        prompt:
          query: Retrieve the sound that matches this silent video.
      FoleyBenchVT2ARetrieval:
        category: vt2a
        ignored_columns: [instruction]
        prompt:
          query: Retrieve the sound that matches this silent video and its description.

  - dataset: mteb/FoleyBenchLong@635c0bf80f53e1619632d50b3fcd07ffb4c3a3cd
    clips: 653
    video_seconds: 19600.3
    tasks:
      FoleyBenchLongA2VRetrieval:
        languages: [zxx-Zxxx]
        category: a2v
        steps:
          - {op: swap_sides}
        prompt:
          query: Retrieve the silent video that matches this sound.
      FoleyBenchLongV2ARetrieval:
        languages: [zxx-Zxxx]
        category: v2a
        prompt:
          query: Retrieve the sound that matches this silent video.
      FoleyBenchLongVT2ARetrieval:
        category: vt2a
        ignored_columns: [instruction]
        prompt:
          query: Retrieve the sound that matches this silent video and its description.
