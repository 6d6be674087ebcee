untidy_rows: keep
source: Kinetics-600
grounding: {group: V-grounded, basis: paper_summary}
license: cc-by-4.0
domains: [Activity, Web]
dataset: &main mteb/kinetics-600@a7be893c873e39341a96753e99bfd7b7025aaaf9
clips: 9576
video_seconds: 92401.9

groups:
  - family: classification
    tasks:
      Kinetics600V:
        category: v2c
      Kinetics600VA:
        category: va2c
        adds_audio_to: Kinetics600V

  - family: zero_shot
    shape: retrieval_tables
    paper:
      dataset: *main
      shape: labelled_rows
    tasks:
      Kinetics600VAZeroShot:
        dataset: mteb/Kinetics600VAZeroShot@f48f629978bb4dff56b1373169aae00c4c1a3a2b
        category: va2t
        adds_audio_to: Kinetics600VZeroShot
      Kinetics600VZeroShot:
        dataset: mteb/Kinetics600VZeroShot@fd4e4adfc646cbfc6c1c86459076968314413909
        category: v2t
