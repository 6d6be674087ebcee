untidy_rows: keep
source: Perception Test
grounding: {group: AV-grounded, basis: model_labelled}
license: cc-by-4.0
domains: [Web]
dataset: mteb/PerceptionTest_val@547b8ec008265feb6957a279dd9ab1403c956998
family: qa
columns: {text: question}
clips: 938
video_seconds: 19843.3

tasks:
  PerceptionTestVideoAudioCentricQA:
    category: vat2t
    adds_audio_to: PerceptionTestVideoCentricQA
  PerceptionTestVideoCentricQA:
    category: vt2t
