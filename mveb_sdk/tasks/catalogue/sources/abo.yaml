untidy_rows: keep
source: ABO
license: cc-by-4.0
domains: [E-commerce, Scene, Web]
languages: [zxx-Zxxx]
family: retrieval
shape: retrieval_tables
clips: 2857
video_seconds: 5714

tasks:
  ABOI2VRetrieval:
    dataset: hubxrt/ABO-I2V@579f00a6d09a8b10295bc986911f832882577d62
    category: i2v
    prompt:
      query: Retrieve the 360-degree turntable video of the product shown in the photograph.
  ABOV2IRetrieval:
    dataset: mteb/ABO-V2I@d31ebffb86ba0517494fae432f88c53c5cb3d29e
    category: v2i
    prompt:
      query: Retrieve the catalog photograph of the product shown in this 360-degree turntable video.
