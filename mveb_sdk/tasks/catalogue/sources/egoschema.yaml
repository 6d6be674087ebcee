untidy_rows: keep
source: EgoSchema
license: cc-by-4.0
domains: [Egocentric, Web]
dataset: mteb/EgoSchema_subset@d4ca5f83a6f065471e090a9c6542894c66d4b7d9
family: qa
columns: {text: question}
clips: 500
video_seconds: 90000.0

tasks:
  EgoSchemaVideoCentricQA:
    category: vt2t
