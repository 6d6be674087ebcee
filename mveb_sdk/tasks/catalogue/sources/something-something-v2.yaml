untidy_rows: keep
source: Something-Something v2
grounding: {group: V-grounded, basis: paper_summary}
domains: [Activity]
dataset: mteb/SomethingSomethingV2@13bbc49a06df3ffe41f3823cf429e2d8d685689f
family: classification
clips: 5444
video_seconds: 22173.1

tasks:
  SomethingSomethingV2Classification:
    category: v2c
