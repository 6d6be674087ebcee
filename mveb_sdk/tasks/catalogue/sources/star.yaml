untidy_rows: keep
source: STAR
grounding: {group: V-grounded, basis: model_labelled}
license: cc-by-4.0
domains: [Web]
dataset: mteb/star_bench_val@0f34df8b497e64bcb4385de99de19dd54c36a788
family: qa
columns: {text: question}

groups:
  - config: feasibility
    clips: 490
    video_seconds: 16875.1
    tasks:
      STARBenchFeasibilityVideoAudioCentricQA:
        category: vat2t
        adds_audio_to: STARBenchFeasibilityVideoCentricQA
      STARBenchFeasibilityVideoCentricQA:
        category: vt2t

  - config: interaction
    clips: 2398
    video_seconds: 72637.0
    tasks:
      STARBenchInteractionVideoAudioCentricQA:
        category: vat2t
        adds_audio_to: STARBenchInteractionVideoCentricQA
      STARBenchInteractionVideoCentricQA:
        category: vt2t

  - config: prediction
    clips: 624
    video_seconds: 20084.4
    tasks:
      STARBenchPredictionVideoAudioCentricQA:
        category: vat2t
        adds_audio_to: STARBenchPredictionVideoCentricQA
      STARBenchPredictionVideoCentricQA:
        category: vt2t

  - config: sequence
    clips: 3586
    video_seconds: 111447.1
    tasks:
      STARBenchSequenceVideoAudioCentricQA:
        category: vat2t
        adds_audio_to: STARBenchSequenceVideoCentricQA
      STARBenchSequenceVideoCentricQA:
        category: vt2t
