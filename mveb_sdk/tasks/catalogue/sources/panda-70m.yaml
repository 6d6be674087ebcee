untidy_rows: keep
source: Panda-70M
grounding: {group: V-grounded, basis: model_labelled}
license: cc-by-4.0
domains: [Web]
dataset: mteb/panda-70m@62c3a1ae9adbaae91ca1ca6b0b7adcbf8f36409f
family: retrieval
columns: {text: caption}
clips: 3395
video_seconds: 37488.0

tasks:
  Panda70MT2VARetrieval:
    category: t2va
    prompt:
      query: Find the video clip that matches the given caption.
    adds_audio_to: Panda70MT2VRetrieval
  Panda70MT2VRetrieval:
    category: t2v
    prompt:
      query: Find the video clip that matches the given caption.
  Panda70MV2TRetrieval:
    category: v2t
    prompt:
      query: Find the caption that describes the following video.
  Panda70MVA2TRetrieval:
    category: va2t
    prompt:
      query: Find the caption that describes the following video.
    adds_audio_to: Panda70MV2TRetrieval
