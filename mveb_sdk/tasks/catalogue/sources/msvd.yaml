untidy_rows: keep
source: MSVD
domains: [Web]
dataset: mteb/MSVD@177cefe5957363d1617f0427fcfa00ff0b0d7da8
family: retrieval
columns: {text: caption}
clips: 660
video_seconds: 6642.1

tasks:
  MSVDT2VRetrieval:
    category: t2v
    prompt:
      query: Find the video clip that matches the given caption.
  MSVDV2TRetrieval:
    category: v2t
    prompt:
      query: Find the caption that best describes the following video.
