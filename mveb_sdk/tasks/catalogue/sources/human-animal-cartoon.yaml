untidy_rows: keep
source: Human-Animal-Cartoon
grounding: {group: V-grounded, basis: model_labelled}
license: apache-2.0
domains: [Activity, Animation, Nature, Web]
dataset: &main mteb/Human-Animal-Cartoon@d38566c4bb055c7325314d3e46610792c2799c4b
clips: 644
video_seconds: 5118.6

groups:
  - family: classification
    label: action
    tasks:
      HumanAnimalCartoonV:
        category: v2c
      HumanAnimalCartoonVA:
        category: va2c
        adds_audio_to: HumanAnimalCartoonV

  - family: zero_shot
    shape: retrieval_tables
    paper:
      dataset: *main
      shape: labelled_rows
      label: action
      class_texts: {opening door: a video of opening a door, watching tv: a video of watching TV}
    tasks:
      HumanAnimalCartoonVAZeroShot:
        dataset: mteb/HumanAnimalCartoonVAZeroShot@c700d9c84128c480bc596bc775c7ff0dce7f6654
        category: va2t
        adds_audio_to: HumanAnimalCartoonZeroShot
      HumanAnimalCartoonZeroShot:
        dataset: mteb/HumanAnimalCartoonZeroShot@689d291cacea3ec66ab397ba7a5d82cc910cc779
        category: v2t

  - family: pair_classification
    clips: 2576
    video_seconds: 20445.8
    tasks:
      HumanAnimalCartoonVAPairClassification:
        dataset: zachz/Human-Animal-Cartoon-PC-VA@3ac2ac39f900b5fdf9a7b4b828ed12e24d1121e7
        category: va2va
        columns: {video: video1, audio: audio1}
        target_columns: {video: video2, audio: audio2}
        adds_audio_to: HumanAnimalCartoonVPairClassification
      HumanAnimalCartoonVPairClassification:
        dataset: zachz/Human-Animal-Cartoon-PC-V@780fcc3def5d1adf2c2cb8bfab0c618962addb71
        category: v2v
        columns: {video: video1}
        target_columns: {video: video2}
