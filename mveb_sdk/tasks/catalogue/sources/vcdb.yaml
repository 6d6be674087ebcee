untidy_rows: keep
source: VCDB
grounding: {group: V-grounded, basis: model_labelled}
domains: [Web]
languages: [zxx-Zxxx]
family: retrieval
shape: retrieval_tables
main_score: map_at_10
ignore_identical_ids: true

tasks:
  VCDBCoreAudioVideoRetrieval:
    dataset: pranitchawla/VCDB-Core-AudioVideo@bbe7611e17dab01c7f937b858ae15c5cb979e94f
    category: va2va
    prompt:
      query: Retrieve another video and its audio that contain an annotated copied segment in common with this item.
    adds_audio_to: VCDBCoreRetrieval
    only_audio_differs: false
    clips: 1054
    video_seconds: 193845.8
  VCDBCoreRetrieval:
    dataset: pranitchawla/VCDB-Core@61bcc06abffe00cf1f6db50326bbba7f62094dc8
    category: v2v
    prompt:
      query: Retrieve another video that contains a copied segment in common with this video.
    clips: 1056
    video_seconds: 193880.0
