untidy_rows: keep
source: CaReBench
license: mit
domains: [Activity, Web]
dataset: myang333/CaReBench@2871160f7089bc22d1f9c16f1af43e11a80efb91
family: retrieval
columns: {text: caption}
clips: 1000
video_seconds: 14348.3

tasks:
  CaReBenchT2VRetrieval:
    category: t2v
    prompt:
      query: Find the video clip that matches the given caption.
  CaReBenchV2TRetrieval:
    category: v2t
    prompt:
      query: Find the caption that best describes the following video.
