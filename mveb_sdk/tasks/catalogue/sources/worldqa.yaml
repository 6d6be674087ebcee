untidy_rows: keep
source: WorldQA
grounding: {group: AV-grounded, basis: model_labelled}
license: cc-by-4.0
domains: [Web]
dataset: mteb/worldqa@2c8dbaaec94aae36e55d45c8440c7560a8b077ce
family: qa
columns: {text: question}
clips: 3284
video_seconds: 313887.1

tasks:
  WorldQAVideoAudioCentricQA:
    category: vat2t
    adds_audio_to: WorldQAVideoCentricQA
  WorldQAVideoCentricQA:
    category: vt2t
