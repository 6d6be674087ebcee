untidy_rows: keep
source: RAVDESS
grounding: {group: AV-grounded, basis: model_labelled}
license: cc-by-4.0
domains: [Spoken]
dataset: &main mteb/RAVDESS_AV@13af08387c3ce5e86c179a3718eb158669268d65
clips: 1440
video_seconds: 5312.7

groups:
  - family: classification
    label: emotion
    tasks:
      RAVDESSAVClassification:
        category: va2c
        adds_audio_to: RAVDESSVClassification
      RAVDESSVClassification:
        category: v2c

  - family: zero_shot
    shape: retrieval_tables
    paper:
      dataset: *main
      shape: labelled_rows
      label: emotion
      template: this person is feeling {label}
    tasks:
      RAVDESSAVZeroShot:
        dataset: mteb/RAVDESSAVZeroShot@02a545ce207cd34abfedb0a923c9c8340b8d70c6
        category: va2t
        adds_audio_to: RAVDESSVZeroShot
      RAVDESSVZeroShot:
        dataset: mteb/RAVDESSVZeroShot@28feb00db1dfee21583e960788f85dea15802b04
        category: v2t

  - family: clustering
    label: emotion
    tasks:
      RAVDESSAVClustering:
        category: va2c
        adds_audio_to: RAVDESSVideoClustering
      RAVDESSVideoClustering:
        category: v2c

  - family: pair_classification
    clips: 4096
    video_seconds: 15097.0
    tasks:
      RAVDESSAVVAPairClassification:
        dataset: zachz/RAVDESS-AV-PC-VA@9e33e9bb22fd1df68ee4ace9210fd375f9e8f8f7
        category: va2va
        columns: {video: video1, audio: audio1}
        target_columns: {video: video2, audio: audio2}
        adds_audio_to: RAVDESSAVVPairClassification
      RAVDESSAVVPairClassification:
        dataset: zachz/RAVDESS-AV-PC-V@feb9e4c2f1b147c8eb3b9861a65b3f34a7073e88
        category: v2v
        columns: {video: video1}
        target_columns: {video: video2}
