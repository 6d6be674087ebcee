untidy_rows: keep
source: Video-MME
grounding: {group: AV-grounded, basis: model_labelled}
license: cc-by-4.0
domains: [Spoken, Web]
dataset: mteb/Video-MME_short@ebbd19d8ea051d64dd075752c274f5f430b3ff7a
family: qa
columns: {text: question}
clips: 900
video_seconds: 72599.7

tasks:
  VideoMMEShortVideoAudioCentricQA:
    category: vat2t
    adds_audio_to: VideoMMEShortVideoCentricQA
  VideoMMEShortVideoCentricQA:
    category: vt2t
