untidy_rows: keep
source: OmniWiki
license: cc-by-sa-4.0
domains: [Encyclopaedic, Web]
dataset: whybe-choi/OmniWikiRetrieval@10dc41f341a15352ae3639f4779afd420ed86c86
family: retrieval
shape: retrieval_tables
clips: 1087
video_seconds: 69633.9

tasks:
  OmniWikiV2IRetrieval:
    category: v2i
    prompt:
      query: Find the Wikipedia page screenshot relevant to this video.
  OmniWikiV2TRetrieval:
    category: v2t
    ignored_columns: [title]
    prompt:
      query: Find the Wikipedia page text relevant to this video.
