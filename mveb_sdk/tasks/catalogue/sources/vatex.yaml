untidy_rows: keep
source: VATEX
grounding: {group: V-grounded, basis: model_labelled}
domains: [Activity, Web]
dataset: mteb/VATEX_test_1k@0d2e86e6d36927f4676ee6127c4e38e3867ce0ce
family: retrieval
columns: {text: caption}
clips: 1000
video_seconds: 157615.8

groups:
  - tasks:
      VATEXA2VRetrieval:
        category: a2v
        prompt:
          query: Find the video that corresponds to the following audio.
      VATEXAT2VRetrieval:
        category: at2v
        prompt:
          query: Find the video that corresponds to the following audio and its description.
      VATEXT2VARetrieval:
        category: t2va
        prompt:
          query: Find the video clip that matches the given caption.
        adds_audio_to: VATEXT2VRetrieval
      VATEXT2VRetrieval:
        category: t2v
        prompt:
          query: Find the video clip that matches the given caption.
      VATEXV2ARetrieval:
        category: v2a
        prompt:
          query: Find the audio that corresponds to the following video.
      VATEXV2TRetrieval:
        category: v2t
        prompt:
          query: Find the caption that describes the following video.
      VATEXVA2TRetrieval:
        category: va2t
        prompt:
          query: Find the caption that describes the following video.
        adds_audio_to: VATEXV2TRetrieval
      VATEXVT2ARetrieval:
        category: vt2a
        prompt:
          query: Find the audio that corresponds to the following video and its description.

  - dataset: mteb/VATEX_test_1k@b7ec075d006c825f6ec497318d93ce225880a07e
    version: 2
    clips: 977
    video_seconds: 9530.0
    tasks:
      VATEXA2VRetrieval.v2:
        category: a2v
        prompt:
          query: Find the video that corresponds to the following audio.
        supersedes: VATEXA2VRetrieval
      VATEXAT2VRetrieval.v2:
        category: at2v
        prompt:
          query: Find the video that corresponds to the following audio and its description.
        supersedes: VATEXAT2VRetrieval
      VATEXT2VARetrieval.v2:
        category: t2va
        prompt:
          query: Find the video clip that matches the given caption.
        adds_audio_to: VATEXT2VRetrieval.v2
        supersedes: VATEXT2VARetrieval
      VATEXT2VRetrieval.v2:
        category: t2v
        prompt:
          query: Find the video clip that matches the given caption.
        supersedes: VATEXT2VRetrieval
      VATEXV2ARetrieval.v2:
        category: v2a
        prompt:
          query: Find the audio that corresponds to the following video.
        supersedes: VATEXV2ARetrieval
      VATEXV2TRetrieval.v2:
        category: v2t
        prompt:
          query: Find the caption that describes the following video.
        supersedes: VATEXV2TRetrieval
      VATEXVA2TRetrieval.v2:
        category: va2t
        prompt:
          query: Find the caption that describes the following video.
        adds_audio_to: VATEXV2TRetrieval.v2
        supersedes: VATEXVA2TRetrieval
      VATEXVT2ARetrieval.v2:
        category: vt2a
        prompt:
          query: Find the audio that corresponds to the following video and its description.
        supersedes: VATEXVT2ARetrieval
