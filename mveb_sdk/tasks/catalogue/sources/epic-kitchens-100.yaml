untidy_rows: keep
source: EPIC-KITCHENS-100
license: cc-by-nc-4.0
domains: [Activity, Scene]
family: clustering

tasks:
  EPICKitchens100Clustering:
    dataset: yaswanth169/EPIC-KITCHENS100-VideoClustering-Full@db5e5765b8cc4b6cdf080f7a8ea513eb30313e50
    category: v2c
    clips: 34564
    video_seconds: 87060.7
  EPICKitchens100ClusteringMini:
    dataset: yaswanth169/EPIC-KITCHENS100-VideoClustering@dcce15464c759cb96ca5f8590e802ec2d0d5531e
    category: v2c
    clips: 500
    video_seconds: 1732.3
