"""What mteb 2.28.6 scored with real weights on two folders of real clips."""

MODEL = "microsoft/xclip-base-patch32"
REFERENCE_SCORES = {
    "kinetics400-mini.classification.v": 0.916667,
    "kinetics400-mini.zero-shot.v": 0.95833,
    "kinetics400-mini.clustering.v": 0.84819,
    "kinetics400-mini.pairs.v": 0.928256,
    "msrvtt-mini.retrieval.t2v": 0.44028,
    "msrvtt-mini.retrieval.v2t": 0.63808,
    "msrvtt-mini.qa.v": 0.81915,
}


def tolerance(task):
    return 0.01 if "clustering" in task else 0.003  # rounding noise can move k-means
