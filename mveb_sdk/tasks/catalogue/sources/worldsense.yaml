untidy_rows: keep
source: WorldSense
grounding: {group: AV-grounded, basis: model_labelled}
domains: [AudioScene, Scene, Web]
dataset: &main mteb/WorldSense_1min@10c7ce0eb32d620f1f685bfedde2724066068a1c
clips: 1047
video_seconds: 50231.4

groups:
  - family: classification
    label: domain
    known_issues:
      - The 1,047 rows hold 568 distinct clips, so clips repeat across cross-validation folds.
    tasks:
      WorldSenseAudioVideoClassification:
        category: va2c
        adds_audio_to: WorldSenseVideoClassification
      WorldSenseVideoClassification:
        category: v2c

  - family: zero_shot
    shape: retrieval_tables
    paper:
      dataset: *main
      shape: labelled_rows
      label: domain
      template: '{label}'
    tasks:
      WorldSenseAudioVideoZeroShot:
        dataset: mteb/WorldSenseAudioVideoZeroShot@02540a42ac70c9bd11c12d9e730fad034006d3bf
        category: va2t
        adds_audio_to: WorldSenseVideoZeroShot
      WorldSenseVideoZeroShot:
        dataset: mteb/WorldSenseVideoZeroShot@da6d5ae9b19bfa22e4ea0b45280385243cf51438
        category: v2t

  - license: cc-by-4.0
    family: clustering
    label: domain
    steps:
      - {op: first_row_per_value, column: video_id}
    clips: 568
    video_seconds: 27808.7
    tasks:
      WorldSense1MinDomainAudioVideoClustering:
        category: va2c
        adds_audio_to: WorldSense1MinDomainVideoClustering
      WorldSense1MinDomainVideoClustering:
        category: v2c

  - license: cc-by-4.0
    family: qa
    columns: {text: question}
    tasks:
      WorldSense1MinVideoAudioCentricQA:
        category: vat2t
        adds_audio_to: WorldSense1MinVideoCentricQA
      WorldSense1MinVideoCentricQA:
        category: vt2t
