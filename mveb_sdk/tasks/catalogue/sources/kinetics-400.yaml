untidy_rows: keep
source: Kinetics-400
grounding: {group: V-grounded, basis: paper_summary}
license: cc-by-4.0
domains: [Activity, Web]
dataset: &main mteb/kinetics-400@e5b93b6eae80b8c9e9c88a381baae84d29b34fd2
clips: 7968
video_seconds: 76122.6

groups:
  - family: classification
    train_split: train
    tasks:
      Kinetics400V:
        category: v2c
      Kinetics400VA:
        category: va2c
        adds_audio_to: Kinetics400V

  - family: zero_shot
    shape: retrieval_tables
    paper:
      dataset: *main
      shape: labelled_rows
    clips: 3995
    video_seconds: 38195.5
    tasks:
      Kinetics400VAZeroShot:
        dataset: mteb/Kinetics400VAZeroShot@de9024bb4ffb7334aca534c108bffdfab41cd871
        category: va2t
        adds_audio_to: Kinetics400ZeroShot
      Kinetics400ZeroShot:
        dataset: mteb/Kinetics400ZeroShot@b6f11180b28e64339cdafc400523d0c25022acc1
        category: v2t
