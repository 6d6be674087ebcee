untidy_rows: keep
source: Daily-Omni
grounding: {group: AV-grounded, basis: model_labelled}
license: cc-by-4.0
domains: [Web]
dataset: mteb/Daily-Omni@1209825141184353b668f8c205765e313b3d2a26
family: qa
columns: {text: question}
clips: 1196
video_seconds: 51726.1

tasks:
  DailyOmniVideoAudioCentricQA:
    category: vat2t
    adds_audio_to: DailyOmniVideoCentricQA
  DailyOmniVideoCentricQA:
    category: vt2t
