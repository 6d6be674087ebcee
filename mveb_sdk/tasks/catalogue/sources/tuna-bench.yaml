untidy_rows: keep
source: TUNA-Bench
license: cc-by-4.0
domains: [Web]
dataset: mteb/TUNA-Bench_1K@0a2b6ec66a3f662f68ac0f0649020b3c37d8551c
family: retrieval
columns: {text: caption}
clips: 1000
video_seconds: 14248.8

tasks:
  TUNABenchT2VRetrieval:
    category: t2v
    prompt:
      query: Find the video clip that matches the given caption.
  TUNABenchV2TRetrieval:
    category: v2t
    prompt:
      query: Find the caption that best describes the following video.
