untidy_rows: keep
source: AVCaps
grounding: {group: AV-grounded, basis: model_labelled}
license: cc-by-nc-4.0
domains: [Web, AudioScene]
dataset: vnahata/avcaps-retrieval@adda52e701ac328a63ab4cfbdfcf1ccdd593939f
family: retrieval
shape: linked_tables
queries:
  - {config: media}
documents:
  - {config: media}
clips: 200
video_seconds: 10425.7

tasks:
  AVCapsT2VARetrieval:
    category: t2va
    queries:
      - {config: av_captions}
    links: {config: av_captions, pairs: [[id, media_id]]}
    prompt:
      query: Find the video and audio matching the following description.
    adds_audio_to: AVCapsT2VRetrieval
    only_audio_differs: false
  AVCapsT2VRetrieval:
    category: t2v
    queries:
      - {config: visual_captions}
    links: {config: visual_captions, pairs: [[id, media_id]]}
    prompt:
      query: Find the video that matches the following description.
  AVCapsV2TRetrieval:
    category: v2t
    documents:
      - {config: visual_captions}
    links: {config: visual_captions, pairs: [[media_id, id]]}
    prompt:
      query: Find the caption that describes this video.
  AVCapsVA2TRetrieval:
    category: va2t
    documents:
      - {config: av_captions}
    links: {config: av_captions, pairs: [[media_id, id]]}
    prompt:
      query: Find the caption that describes this video and its audio.
    adds_audio_to: AVCapsV2TRetrieval
    only_audio_differs: false
