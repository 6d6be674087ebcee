untidy_rows: keep
source: Stanford I2V
grounding: {group: V-grounded, basis: model_labelled}
domains: [News]
languages: [zxx-Zxxx]
dataset: Cerru02/Stanford-I2V-600K@30ba417f4ed92c7035abd552cdef1ebfb3542186
family: retrieval
shape: retrieval_tables
steps:
  - {op: drop_documents, ids: [20130923/Early_Start_20130923_0200_cc_segment/07.700k.mp4]}
main_score: map_at_100
clips: 3400
video_seconds: 579688.5

tasks:
  StanfordI2VRetrieval:
    category: i2va
    prompt:
      query: Retrieve news video+audio clips containing the visual event or scene shown in the image.
    adds_audio_to: StanfordI2VVisualRetrieval
  StanfordI2VVisualRetrieval:
    category: i2v
    prompt:
      query: Retrieve news video clips containing the visual event or scene shown in the image.
