untidy_rows: keep
source: AV-SpeakerBench
grounding: {group: AV-grounded, basis: model_labelled}
license: cc-by-nc-4.0
domains: [Spoken]
dataset: mteb/AV-SpeakerBench@46da53344c6a968d30cd72e28862732adf747802
columns: {text: question}
clips: 3212
video_seconds: 46068.6

groups:
  - dataset: zachz/AV-SpeakerBench-PC@f27f6a1c6c35be08ccc9305e1a9db0cf9d0621d5
    family: pair_classification
    columns: {video: video1}
    target_columns: {video: video2}
    clips: 4096
    video_seconds: 56521.5
    tasks:
      AVSpeakerBenchPairClassification:
        category: v2v

  - family: qa
    tasks:
      AVSpeakerBenchVideoAudioCentricQA:
        category: vat2t
        adds_audio_to: AVSpeakerBenchVideoCentricQA
      AVSpeakerBenchVideoCentricQA:
        category: vt2t
