untidy_rows: keep
source: MovingFashion
license: cc-by-nc-sa-4.0
domains: [E-commerce, Social]
languages: [zxx-Zxxx]
family: retrieval
shape: retrieval_tables
clips: 1328
video_seconds: 19003.6

tasks:
  MovingFashionI2VRetrieval:
    dataset: pranitchawla/MovingFashionI2VRetrieval@29906095b736d5319f14ec1800640b40612b6e8d
    category: i2v
    prompt:
      query: Retrieve social videos showing the clothing item in this shop image.
  MovingFashionV2IRetrieval:
    dataset: pranitchawla/MovingFashion@29c9813e2826ef2f4398455528881ab3e181311b
    category: v2i
    prompt:
      query: Retrieve the shop image of the clothing item worn in this video.
