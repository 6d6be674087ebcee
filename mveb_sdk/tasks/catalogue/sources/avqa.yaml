untidy_rows: keep
source: AVQA
grounding: {group: AV-grounded, basis: model_labelled}
license: cc-by-4.0
domains: [AudioScene, Web]
dataset: mteb/AVQA_val@91c54bcc1debe3a468ff705ce98ac5e34712fd77
family: qa
columns: {text: question}
clips: 921
video_seconds: 9184.3

tasks:
  AVQAVideoAudioCentricQA:
    category: vat2t
    adds_audio_to: AVQAVideoCentricQA
  AVQAVideoCentricQA:
    category: vt2t
