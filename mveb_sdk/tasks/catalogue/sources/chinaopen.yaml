untidy_rows: keep
source: ChinaOpen
license: cc-by-nc-sa-4.0
domains: [Web, Entertainment]
subsets: {zho-Hans: [zho-Hans], eng-Latn: [eng-Latn]}
dataset: mteb/ChinaOpen1k@cd44dadbad44b5db820f50481bd6b3a42d5eeeb1
family: retrieval
task_type: Any2AnyMultilingualRetrieval
shape: linked_tables
clips: 2184
video_seconds: 69767.2

tasks:
  ChinaOpenT2VRetrieval:
    category: t2v
    queries:
      - {config: '{subset}-texts'}
    documents:
      - {config: videos}
    links: {config: '{subset}-links', pairs: [[text-id, video-id]]}
    prompt:
      query: Find the video that matches the given caption.
  ChinaOpenV2TRetrieval:
    category: v2t
    queries:
      - {config: videos}
    documents:
      - {config: '{subset}-texts'}
    links: {config: '{subset}-links', pairs: [[video-id, text-id]]}
    prompt:
      query: Find the caption that describes the following video.
