untidy_rows: keep
source: MomentSeeker
license: cc-by-nc-sa-4.0
domains: [Scene, Entertainment, Egocentric]
dataset: dukesun99/MomentSeeker-CVR@e87fc71839cd14dfd09aa83b378cd51074318b3c
family: retrieval
shape: retrieval_tables
main_score: map_at_5

tasks:
  MomentSeekerTI2VRetrieval:
    category: it2v
    configs: {corpus: corpus, queries: ti2v-queries, qrels: ti2v-qrels}
    prompt:
      query: Given the question and the reference image, retrieve the video segment that answers it.
    clips: 3092
    video_seconds: 92075.4
  MomentSeekerTV2VRetrieval:
    category: vt2v
    configs: {corpus: corpus, queries: tv2v-queries, qrels: tv2v-qrels}
    prompt:
      query: Given the question and the reference clip, retrieve the video segment that answers it.
    clips: 3492
    video_seconds: 93571.5
