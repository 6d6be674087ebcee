untidy_rows: keep
source: MUSIC-AVQA
grounding: {group: AV-grounded, basis: paper_summary}
license: gpl-3.0
domains: [Music]
dataset: &main mteb/MUSIC-AVQA_cls-preprocessed@29f50ae80ad4e8c1cfdbc0148aefe6fe050833dd
clips: 1706
video_seconds: 101285.8

groups:
  - family: classification
    tasks:
      MusicAVQACLSAudioVideoClassification:
        category: va2c
        adds_audio_to: MusicAVQACLSVideoClassification
      MusicAVQACLSVideoClassification:
        category: v2c

  - family: zero_shot
    shape: retrieval_tables
    paper:
      dataset: *main
      shape: labelled_rows
      template: a video of someone playing {label}
      underscores_to_spaces: true
    tasks:
      MusicAVQACLSAudioVideoZeroShot:
        dataset: mteb/MusicAVQACLSAudioVideoZeroShot@1766b4f0d5817b39c7f53d088bc1451a68ee5430
        category: va2t
        adds_audio_to: MusicAVQACLSVideoZeroShot
      MusicAVQACLSVideoZeroShot:
        dataset: mteb/MusicAVQACLSVideoZeroShot@f2761f3a89168da572f7c0f1fa35830ed565c4c2
        category: v2t

  - license: mit
    family: clustering
    tasks:
      MusicAVQACLSAudioVideoClustering:
        category: va2c
        adds_audio_to: MusicAVQACLSVideoClustering
      MusicAVQACLSVideoClustering:
        category: v2c

  - family: pair_classification
    clips: 4096
    video_seconds: 243133.2
    tasks:
      MusicAVQAVAPairClassification:
        dataset: zachz/MUSIC-AVQA-PC-VA@a950566a7da2c21f5e83246d4a11a095bdf6be0d
        category: va2va
        columns: {video: video1, audio: audio1}
        target_columns: {video: video2, audio: audio2}
        adds_audio_to: MusicAVQAVPairClassification
      MusicAVQAVPairClassification:
        dataset: zachz/MUSIC-AVQA-PC-V@ed361975cbbe7954382b334b17a4fc9857ecfa54
        category: v2v
        columns: {video: video1}
        target_columns: {video: video2}
