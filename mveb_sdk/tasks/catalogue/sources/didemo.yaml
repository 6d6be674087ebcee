untidy_rows: keep
source: DiDeMo
grounding: {group: V-grounded, basis: model_labelled}
domains: [Web]
dataset: mteb/DiDeMo@746689f644b66022540a9a39136e842bee164e6b
family: retrieval
columns: {text: caption}
clips: 999
video_seconds: 50032.9

groups:
  - tasks:
      DiDeMoA2VRetrieval:
        category: a2v
        prompt:
          query: Find the video that corresponds to the following audio.
      DiDeMoAT2VRetrieval:
        category: at2v
        prompt:
          query: Find the video that corresponds to the following audio and its description.
      DiDeMoT2VARetrieval:
        category: t2va
        prompt:
          query: Find the video clip that matches the given caption.
        adds_audio_to: DiDeMoT2VRetrieval
      DiDeMoT2VRetrieval:
        category: t2v
        prompt:
          query: Find the video clip that matches the given caption.
      DiDeMoV2ARetrieval:
        category: v2a
        prompt:
          query: Find the audio that corresponds to the following video.
      DiDeMoV2TRetrieval:
        category: v2t
        prompt:
          query: Find the caption that describes the following video.
      DiDeMoVA2TRetrieval:
        category: va2t
        prompt:
          query: Find the caption that describes the following video.
        adds_audio_to: DiDeMoV2TRetrieval
      DiDeMoVT2ARetrieval:
        category: vt2a
        prompt:
          query: Find the audio that corresponds to the following video and its description.

  - dataset: mteb/DiDeMo@a47066169360d555b7a33132d7195843dc71997f
    version: 2
    clips: 993
    video_seconds: 28882.8
    tasks:
      DiDeMoA2VRetrieval.v2:
        category: a2v
        prompt:
          query: Find the video that corresponds to the following audio.
        supersedes: DiDeMoA2VRetrieval
      DiDeMoAT2VRetrieval.v2:
        category: at2v
        prompt:
          query: Find the video that corresponds to the following audio and its description.
        supersedes: DiDeMoAT2VRetrieval
      DiDeMoT2VARetrieval.v2:
        category: t2va
        prompt:
          query: Find the video clip that matches the given caption.
        adds_audio_to: DiDeMoT2VRetrieval.v2
        supersedes: DiDeMoT2VARetrieval
      DiDeMoT2VRetrieval.v2:
        category: t2v
        prompt:
          query: Find the video clip that matches the given caption.
        supersedes: DiDeMoT2VRetrieval
      DiDeMoV2ARetrieval.v2:
        category: v2a
        prompt:
          query: Find the audio that corresponds to the following video.
        supersedes: DiDeMoV2ARetrieval
      DiDeMoV2TRetrieval.v2:
        category: v2t
        prompt:
          query: Find the caption that describes the following video.
        supersedes: DiDeMoV2TRetrieval
      DiDeMoVA2TRetrieval.v2:
        category: va2t
        prompt:
          query: Find the caption that describes the following video.
        adds_audio_to: DiDeMoV2TRetrieval.v2
        supersedes: DiDeMoVA2TRetrieval
      DiDeMoVT2ARetrieval.v2:
        category: vt2a
        prompt:
          query: Find the audio that corresponds to the following video and its description.
        supersedes: DiDeMoVT2ARetrieval
