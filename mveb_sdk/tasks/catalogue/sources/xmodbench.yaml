untidy_rows: keep
source: XModBench
license: mit
domains: [AudioScene, Scene, Spoken, Music, Web]
dataset: jupyterjazz/XModBench-MTEB@ab71d2be1ba618cb0f0138231f70b82b3c9a02b3
family: retrieval
task_type: Any2AnyReranking
shape: retrieval_tables
config_prefix: '{subset}-'
main_score: accuracy

tasks:
  XModBenchAT2VReranking:
    subsets: {at2v: [eng-Latn]}
    category: at2v
    clips: 1492
    video_seconds: 9764.0
  XModBenchT2VReranking:
    subsets: {t2v: [eng-Latn]}
    category: t2v
    clips: 1516
    video_seconds: 10096.6
  XModBenchVT2AReranking:
    subsets: {vt2a: [eng-Latn]}
    category: vt2a
    clips: 382
    video_seconds: 2406.2
  XModBenchVT2TReranking:
    subsets: {vt2t: [eng-Latn]}
    category: vt2t
    clips: 379
    video_seconds: 2360.0
