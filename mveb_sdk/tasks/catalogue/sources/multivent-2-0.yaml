untidy_rows: keep
source: MultiVENT 2.0
grounding: {group: AV-grounded, basis: model_labelled}
license: apache-2.0
domains: [News, Web]
languages: [eng-Latn, ara-Arab, cmn-Hans, kor-Hang, rus-Cyrl, spa-Latn]
dataset: mteb/MultiVENT2@6e13011b7f64d9f11179dc98dc89621694af1fbd
family: retrieval
shape: retrieval_tables
clips: 4222
video_seconds: 440372.0

tasks:
  MultiVENT2MiniT2VARetrieval:
    category: t2va
    prompt:
      query: Retrieve news videos about the following event.
    adds_audio_to: MultiVENT2MiniT2VRetrieval
  MultiVENT2MiniT2VRetrieval:
    category: t2v
    prompt:
      query: Retrieve news videos about the following event.
