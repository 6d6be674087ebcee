untidy_rows: keep
source: Greatest Hits
license: cc-by-4.0
domains: [Scene]
languages: [zxx-Zxxx]
family: retrieval
shape: retrieval_tables
clips: 1000
video_seconds: 2017.9

tasks:
  GreatestHitsA2VRetrieval:
    dataset: dukesun99/GreatestHits-A2V@bfb8cbecc345ea78cd92d669a09e8f410f56c8c9
    category: a2v
    prompt:
      query: Retrieve videos of the same material as this impact sound.
  GreatestHitsV2ARetrieval:
    dataset: dukesun99/GreatestHits-V2A@2b1cd359f987fc1db90c745269d10426c86205c7
    category: v2a
    prompt:
      query: Retrieve impact sounds of the same material as this video.
