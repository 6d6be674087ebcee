untidy_rows: keep
source: AudioCaps
grounding: {group: AV-grounded, basis: paper_summary}
license: mit
domains: [AudioScene, Web]
dataset: mteb/AudioCaps_AV@5fd062d13a1ea8cdf36923faaacc32c43e6de14e
family: retrieval
columns: {text: caption}
clips: 665
video_seconds: 6541.3

tasks:
  AudioCapsAVA2VRetrieval:
    category: a2v
    prompt:
      query: Find the video that corresponds to the following audio.
  AudioCapsAVAT2VRetrieval:
    category: at2v
    prompt:
      query: Find the video that corresponds to the following audio and its description.
  AudioCapsAVT2VARetrieval:
    category: t2va
    prompt:
      query: Find the video clip that matches the given caption.
    adds_audio_to: AudioCapsAVT2VRetrieval
  AudioCapsAVT2VRetrieval:
    category: t2v
    prompt:
      query: Find the video clip that matches the given caption.
  AudioCapsAVV2ARetrieval:
    category: v2a
    prompt:
      query: Find the audio that corresponds to the following video.
  AudioCapsAVV2TRetrieval:
    category: v2t
    prompt:
      query: Find the caption that describes the following video.
  AudioCapsAVVA2TRetrieval:
    category: va2t
    prompt:
      query: Find the caption that describes the following video.
    adds_audio_to: AudioCapsAVV2TRetrieval
  AudioCapsAVVT2ARetrieval:
    category: vt2a
    prompt:
      query: Find the audio that corresponds to the following video and its description.
