untidy_rows: keep
source: YouCook2
grounding: {group: AV-grounded, basis: model_labelled}
domains: [Instructional, Spoken, Web]
dataset: mteb/YouCook2_val@be654b591daef1382364d563f6d3d66f61f79b35
family: retrieval
columns: {text: sentence}
clips: 3104
video_seconds: 61878.9

tasks:
  YouCook2A2VRetrieval:
    category: a2v
    prompt:
      query: Find the video that corresponds to the following audio.
  YouCook2AT2VRetrieval:
    category: at2v
    prompt:
      query: Find the video that corresponds to the following audio and its description.
  YouCook2T2VARetrieval:
    category: t2va
    prompt:
      query: Find the video clip that matches the given caption.
    adds_audio_to: YouCook2T2VRetrieval
  YouCook2T2VRetrieval:
    category: t2v
    prompt:
      query: Find the video clip that matches the given caption.
  YouCook2V2ARetrieval:
    category: v2a
    prompt:
      query: Find the audio that corresponds to the following video.
  YouCook2V2TRetrieval:
    category: v2t
    prompt:
      query: Find the caption that describes the following video.
  YouCook2VA2TRetrieval:
    category: va2t
    prompt:
      query: Find the caption that describes the following video.
    adds_audio_to: YouCook2V2TRetrieval
  YouCook2VT2ARetrieval:
    category: vt2a
    prompt:
      query: Find the audio that corresponds to the following video and its description.
