untidy_rows: keep
source: MELD
grounding: {group: AV-grounded, basis: paper_summary}
domains: [Entertainment, Spoken]
dataset: &main mteb/MELD@6c0bf58845b1acccefc450b131c304378c1e38d5

groups:
  - family: classification
    label: emotion
    steps:
      - {op: stratified_subsample, column: emotion, n: 2048}
    clips: 2048
    video_seconds: 7134.7
    known_issues:
      - &ambiguous Each clip has one emotion label, and the MVEB paper flags these labels as ambiguous.
    tasks:
      MELDAudioVideoClassification:
        category: va2c
        adds_audio_to: MELDVideoClassification
      MELDVideoClassification:
        category: v2c

  - family: zero_shot
    shape: retrieval_tables
    paper:
      dataset: *main
      shape: labelled_rows
      label: emotion
      steps:
        - {op: stratified_subsample, column: emotion, n: 2048}
      template: '{label}'
    clips: 2048
    video_seconds: 7134.7
    known_issues:
      - *ambiguous
    tasks:
      MELDAudioVideoZeroShot:
        dataset: mteb/MELDAudioVideoZeroShot@d1ed5639cc3262d1be68558ef41eda48b51dd943
        category: va2t
        adds_audio_to: MELDVideoZeroShot
      MELDVideoZeroShot:
        dataset: mteb/MELDVideoZeroShot@29ad15781b8758a051b6fa02e18bbe44012dce64
        category: v2t

  - family: clustering
    label: emotion
    steps:
      - {op: drop_class, column: emotion, class_name: neutral}
    clips: 1354
    video_seconds: 4980.2
    known_issues:
      - *ambiguous
    tasks:
      MELDEmotionAudioVideoClustering:
        category: va2c
        adds_audio_to: MELDEmotionVideoClustering
      MELDEmotionVideoClustering:
        category: v2c

  - family: clustering
    label: speaker
    clips: 2610
    video_seconds: 8844.1
    tasks:
      MELDSpeakerAudioVideoClustering:
        category: va2c
        adds_audio_to: MELDSpeakerVideoClustering
      MELDSpeakerVideoClustering:
        category: v2c

  - family: pair_classification
    clips: 4096
    video_seconds: 14093.7
    known_issues:
      - *ambiguous
    tasks:
      MELDVAPairClassification:
        dataset: zachz/MELD-PC-VA@487f8f9d0f43331c8bee469746e84e665e733dff
        category: va2va
        columns: {video: video1, audio: audio1}
        target_columns: {video: video2, audio: audio2}
        adds_audio_to: MELDVPairClassification
      MELDVPairClassification:
        dataset: zachz/MELD-PC-V@3ae0531412ac647748f9f644cf07694f5c140fcd
        category: v2v
        columns: {video: video1}
        target_columns: {video: video2}
