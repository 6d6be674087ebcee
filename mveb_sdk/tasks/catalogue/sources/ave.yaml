untidy_rows: keep
source: AVE
grounding: {group: AV-grounded, basis: model_labelled}
domains: [AudioScene, Web]
dataset: &main mteb/AVE-Dataset@f6eb93b4e89456277a242583b5565b801bc1981d
clips: 402
video_seconds: 4026.5

groups:
  - family: classification
    train_split: train
    paper:
      steps:
        - {op: head, split: train, n: 2048}
    clips: 3714
    video_seconds: 37197.3
    known_issues:
      - The paper's run saw only 21 of the 28 classes in training, so its scores are not comparable with v1's.
      - 'Test clips that are also in the training split: 8 of 402.'
    tasks:
      AVEDatasetClassification:
        category: va2c
        adds_audio_to: AVEDatasetVideoClassification
      AVEDatasetVideoClassification:
        category: v2c

  - family: zero_shot
    shape: retrieval_tables
    paper:
      dataset: *main
      shape: labelled_rows
      underscores_to_spaces: true
    tasks:
      AVEDatasetVideoZeroShot:
        dataset: mteb/AVEDatasetVideoZeroShot@7ae5311ef340164a87cebec006b2a225e3961b8d
        category: v2t
      AVEDatasetZeroShot:
        dataset: mteb/AVEDatasetZeroShot@00a4288e4e190645e6d60638b919c3b14ddde4c3
        category: va2t
        adds_audio_to: AVEDatasetVideoZeroShot

  - family: clustering
    tasks:
      AVEDatasetAudioVideoClustering:
        category: va2c
        adds_audio_to: AVEDatasetVideoClustering
      AVEDatasetVideoClustering:
        category: v2c

  - family: pair_classification
    clips: 1608
    video_seconds: 16104.6
    tasks:
      AVEDatasetVAPairClassification:
        dataset: zachz/AVE-Dataset-PC-VA@322c081c78af9f771e3ef52b27c30b47056db41a
        category: va2va
        columns: {video: video1, audio: audio1}
        target_columns: {video: video2, audio: audio2}
        adds_audio_to: AVEDatasetVPairClassification
      AVEDatasetVPairClassification:
        dataset: zachz/AVE-Dataset-PC-V@53fc1bb0fb8c7dd09425e25fc2936712c1098e99
        category: v2v
        columns: {video: video1}
        target_columns: {video: video2}
