untidy_rows: keep
source: UCF101
grounding: {group: V-grounded, basis: model_labelled}
license: cc0-1.0
domains: [Activity, Sport, Web]
dataset: &main mteb/UCF101-51VA@866b006d84629d66d9927646db89bd43381925e7
clips: 1944
video_seconds: 13304.3

groups:
  - family: classification
    train_split: train
    clips: 6837
    video_seconds: 47863.8
    tasks:
      UCF101VideoAudioClassification:
        category: va2c
        adds_audio_to: UCF101VideoClassification
      UCF101VideoClassification:
        category: v2c

  - family: zero_shot
    shape: retrieval_tables
    paper:
      dataset: *main
      shape: labelled_rows
    tasks:
      UCF101VideoAudioZeroShotClassification:
        dataset: mteb/UCF101VideoAudioZeroShotClassification@8f8c3417f6053179cf8d825c2f3ab293abf149fc
        category: va2t
        adds_audio_to: UCF101VideoZeroShotClassification
      UCF101VideoZeroShotClassification:
        dataset: mteb/UCF101VideoZeroShotClassification@14a895f31b4d04f306c161b5ac127f386664d17c
        category: v2t

  - family: clustering
    tasks:
      UCF101AudioVideoClustering:
        category: va2c
        adds_audio_to: UCF101VideoClustering
      UCF101VideoClustering:
        category: v2c
