untidy_rows: keep
source: ActivityNet Captions
domains: [Activity, Web]
dataset: mteb/ActivityNet_Captions_val2@e87473c4832ea982bbeca1dde94bbebfa6ea6ada
family: retrieval
columns: {text: caption}
clips: 4884
video_seconds: 579288.2

tasks:
  ActivityNetCaptionsT2VRetrieval:
    category: t2v
    prompt:
      query: Find the video clip that matches the given caption.
  ActivityNetCaptionsV2TRetrieval:
    category: v2t
    prompt:
      query: Find the caption that best describes the following video.
