untidy_rows: keep
source: OmniVideoBench
grounding: {group: AV-grounded, basis: model_labelled}
license: cc-by-nc-sa-4.0
domains: [Web]
dataset: mteb/OmniVideoBench_subset@b672042dfc1bfc3b8b857ec1abee89bb69fe2476
family: qa
columns: {text: question}
clips: 509
video_seconds: 66152.4

tasks:
  OmniVideoBenchVideoAudioCentricQA:
    category: vat2t
    adds_audio_to: OmniVideoBenchVideoCentricQA
  OmniVideoBenchVideoCentricQA:
    category: vt2t
