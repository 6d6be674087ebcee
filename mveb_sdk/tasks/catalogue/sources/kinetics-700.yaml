untidy_rows: keep
source: Kinetics-700
grounding: {group: V-grounded, basis: paper_summary}
license: cc-by-4.0
domains: [Activity, Web]
dataset: &main mteb/kinetics-700-2020@e9f50aa09759e014b8afc16cc27ec536d4c0747f
clips: 11190
video_seconds: 108857.3

groups:
  - family: classification
    tasks:
      Kinetics700V:
        category: v2c
      Kinetics700VA:
        category: va2c
        adds_audio_to: Kinetics700V

  - family: zero_shot
    shape: retrieval_tables
    paper:
      dataset: *main
      shape: labelled_rows
    tasks:
      Kinetics700VAZeroShot:
        dataset: mteb/Kinetics700VAZeroShot@5bf815d041d9dfecddb5787646288d24fa930d7f
        category: va2t
        adds_audio_to: Kinetics700VZeroShot
      Kinetics700VZeroShot:
        dataset: mteb/Kinetics700VZeroShot@a7e4e0e7dac93b72e9948230ac19c9cd9593e1f6
        category: v2t
