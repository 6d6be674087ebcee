untidy_rows: keep
source: VideoCon
license: mit
domains: [Activity, Web]
dataset: zachz/VideoCon-PC@b0cb7112a3edfccf8ae697602442a828712b056b
family: pair_classification
clips: 1138
video_seconds: 42348.4

tasks:
  VideoConPairClassification:
    category: v2t
