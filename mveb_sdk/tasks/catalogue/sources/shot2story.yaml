untidy_rows: keep
source: Shot2Story
grounding: {group: AV-grounded, basis: model_labelled}
domains: [Spoken, Web]
dataset: mteb/Shot2Story20K_test@1957723c0ad97993f3807df271e2660b869c3ea2
family: retrieval
columns: {text: caption}
clips: 4023
video_seconds: 67101.8

tasks:
  Shot2Story20KA2VRetrieval:
    category: a2v
    prompt:
      query: Find the video that corresponds to the following audio.
  Shot2Story20KAT2VRetrieval:
    category: at2v
    prompt:
      query: Find the video that corresponds to the following audio and its description.
  Shot2Story20KT2VARetrieval:
    category: t2va
    prompt:
      query: Find the video clip that matches the given caption.
    adds_audio_to: Shot2Story20KT2VRetrieval
  Shot2Story20KT2VRetrieval:
    category: t2v
    prompt:
      query: Find the video clip that matches the given caption.
  Shot2Story20KV2ARetrieval:
    category: v2a
    prompt:
      query: Find the audio that corresponds to the following video.
  Shot2Story20KV2TRetrieval:
    category: v2t
    prompt:
      query: Find the caption that describes the following video.
  Shot2Story20KVA2TRetrieval:
    category: va2t
    prompt:
      query: Find the caption that describes the following video.
    adds_audio_to: Shot2Story20KV2TRetrieval
  Shot2Story20KVT2ARetrieval:
    category: vt2a
    prompt:
      query: Find the audio that corresponds to the following video and its description.
