untidy_rows: keep
source: VALOR-32K
grounding: {group: AV-grounded, basis: model_labelled}
domains: [AudioScene, Web]
dataset: mteb/VALOR-32K@003f74e0b5031c81bc0f3416f5d3de1153e21e16
family: retrieval
columns: {text: description}
clips: 3491
video_seconds: 34636.7

tasks:
  VALOR32KA2VRetrieval:
    category: a2v
    prompt:
      query: Find the video that corresponds to the following audio.
  VALOR32KAT2VRetrieval:
    category: at2v
    prompt:
      query: Find the video that corresponds to the following audio and its description.
  VALOR32KT2VARetrieval:
    category: t2va
    prompt:
      query: Find the video clip that matches the given description.
    adds_audio_to: VALOR32KT2VRetrieval
  VALOR32KT2VRetrieval:
    category: t2v
    prompt:
      query: Find the video clip that matches the given description.
  VALOR32KV2ARetrieval:
    category: v2a
    prompt:
      query: Find the audio that corresponds to the following video.
  VALOR32KV2TRetrieval:
    category: v2t
    prompt:
      query: Find the description that matches the following video.
  VALOR32KVA2TRetrieval:
    category: va2t
    prompt:
      query: Find the description that matches the following video.
    adds_audio_to: VALOR32KV2TRetrieval
  VALOR32KVT2ARetrieval:
    category: vt2a
    prompt:
      query: Find the audio that corresponds to the following video and its description.
