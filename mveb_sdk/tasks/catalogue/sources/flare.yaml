untidy_rows: keep
source: FLARE
license: cc-by-4.0
domains: [Web]
family: retrieval
shape: retrieval_tables
clips: 4000

tasks:
  FLAREAudioT2VARetrieval:
    dataset: mteb/FLARE-1k-Audio-T2VA@aafad12102620f8fe30af431b7fca27c5b062eb4
    category: t2va
    prompt:
      query: Retrieve the video clip whose audio content matches this description.
    video_seconds: 37118.0
  FLAREUnifiedT2VARetrieval:
    dataset: mteb/FLARE-1k-Unified-T2VA@43882045fca29c38ec1f4daca2638fd8a110f663
    category: t2va
    prompt:
      query: Retrieve the video clip whose audiovisual content matches this description.
    video_seconds: 39500.9
  FLAREVisionT2VRetrieval:
    dataset: mteb/FLARE-1k-Vision-T2V@761b0a37017b1b20c9ab8375d16ec5a4a3115863
    category: t2v
    prompt:
      query: Retrieve the video clip that matches this visual description.
    video_seconds: 35494.7
