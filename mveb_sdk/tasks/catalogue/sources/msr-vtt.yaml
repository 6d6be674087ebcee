untidy_rows: keep
source: MSR-VTT
grounding: {group: V-grounded, basis: model_labelled}
domains: [Web]
dataset: mteb/MSR-VTT@4661603cee25c1fd370e5478a2953203cf37155b
family: retrieval
columns: {text: caption}
clips: 879
video_seconds: 13369.7

tasks:
  MSRVTTA2V:
    category: a2v
    prompt:
      query: Find the video that corresponds to the following audio.
  MSRVTTAT2V:
    category: at2v
    prompt:
      query: Find the video that corresponds to the following audio and its description.
  MSRVTTT2V:
    category: t2v
    prompt:
      query: Find the video clip that matches the given caption.
  MSRVTTT2VA:
    category: t2va
    prompt:
      query: Find the video clip that matches the given caption.
    adds_audio_to: MSRVTTT2V
  MSRVTTV2A:
    category: v2a
    prompt:
      query: Find the audio that corresponds to the following video.
  MSRVTTV2T:
    category: v2t
    prompt:
      query: Find the caption that describes the following video.
  MSRVTTVA2T:
    category: va2t
    prompt:
      query: Find the caption that describes the following video.
    adds_audio_to: MSRVTTV2T
  MSRVTTVT2A:
    category: vt2a
    prompt:
      query: Find the audio that corresponds to the following video and its description.
