"""What each family's makers say it was trained on, by task name where there is one."""

BIDIRLM = (
    "AFQMC", "ATEC", "AdvertiseGen", "BQ", "CAIL2019-SCM", "CHEF", "CINLID", "ChatMed_Consult_Dataset",
    "ChineseSTS", "CmedqaRetrieval", "Cmnli", "CodeFeedback", "DRCD", "DuRetrieval", "ELI5_custom",
    "ESCIReranking", "EmotionClassification", "Expertqa", "FollowIR", "GooAQ", "InF-IR", "JW300",
    "LAION-Audio-300M", "LCSTS", "MAmmoTH2", "MEDI2BGE", "MIRACLRetrieval", "MSMARCO", "MS_COCO", "Multi-CPR",
    "MultiLongDocReranking", "NFCorpus", "NaturalQuestions", "OPUS-100", "Ocnli", "OpenOrca", "PAQ",
    "PubMedQA", "QBQTC", "RefGPT", "SQuAD", "SearchQA", "SimCLUE", "SyntheticClassificationData", "T2Ranking",
    "TED Talks", "THUCNews", "TriviaQA", "UMETRIP-QA", "WebCPM", "WikiAnswers", "WikiMatrix", "cCOVID-News",
    "ccnews", "cmrc2018", "colpali_train_set", "contract-nli", "csl", "dureader_mrc", "law-gpt", "lawzhidao",
    "librispeech_asr", "lima-chinese", "mmarco-chinese", "mnli", "natcap", "nli_zh", "nllb",
    "rag-dataset-12000", "simcse_sup_nli", "webgpt_comparisons", "webqa", "wikipedia-nq", "xnli_zh",
    "yahoo-answers",
)  # fmt: skip

E5_OMNI = (
    "AudioCapsT2ARetrieval", "MSRVTTT2V", "MSRVTTV2T",
)  # fmt: skip

NEMOTRON = (
    "HotpotQA", "MIRACLRetrieval", "NQ", "VidoreArxivQARetrieval", "VidoreDocVQARetrieval",
    "VidoreInfoVQARetrieval", "VidoreShiftProjectRetrieval", "VidoreSyntheticDocQAAIRetrieval",
    "VidoreSyntheticDocQAEnergyRetrieval", "VidoreSyntheticDocQAGovernmentReportsRetrieval",
    "VidoreSyntheticDocQAHealthcareIndustryRetrieval", "VidoreTabfquadRetrieval", "VidoreTatdqaRetrieval",
)  # fmt: skip

OMNI_EMBED = (
    "AudioCapsT2ARetrieval", "FEVER", "MSMARCO", "MSRVTTT2V", "MSRVTTV2T", "NQ", "SCIDOCS",
    "VidoreArxivQARetrieval", "VidoreDocVQARetrieval", "VidoreInfoVQARetrieval", "VidoreTatdqaRetrieval",
)  # fmt: skip

UME_R1 = (
    "BreakfastClassification", "DiDeMoA2VRetrieval", "DiDeMoAT2VRetrieval", "DiDeMoT2VARetrieval",
    "DiDeMoT2VRetrieval", "DiDeMoV2ARetrieval", "DiDeMoV2TRetrieval", "DiDeMoVA2TRetrieval",
    "DiDeMoVT2ARetrieval", "HMDB51Classification", "HMDB51Clustering", "HMDB51ZeroShot", "Imagenet1k",
    "Imagenet1kZeroShot", "Kinetics700V", "Kinetics700VA", "Kinetics700VAZeroShot", "Kinetics700VZeroShot",
    "MSRVTTA2V", "MSRVTTAT2V", "MSRVTTT2V", "MSRVTTT2VA", "MSRVTTV2A", "MSRVTTV2T", "MSRVTTVA2T",
    "MSRVTTVT2A", "MSVDT2VRetrieval", "MSVDV2TRetrieval", "SomethingSomethingV2Classification", "UCF101",
    "UCF101AudioVideoClustering", "UCF101VideoAudioClassification", "UCF101VideoClassification",
    "UCF101VideoClustering", "VATEXA2VRetrieval", "VATEXAT2VRetrieval", "VATEXT2VARetrieval",
    "VATEXT2VRetrieval", "VATEXV2ARetrieval", "VATEXV2TRetrieval", "VATEXVA2TRetrieval", "VATEXVT2ARetrieval",
    "YouCook2A2VRetrieval", "YouCook2AT2VRetrieval", "YouCook2T2VARetrieval", "YouCook2T2VRetrieval",
    "YouCook2V2ARetrieval", "YouCook2V2TRetrieval", "YouCook2VA2TRetrieval", "YouCook2VT2ARetrieval",
)  # fmt: skip
