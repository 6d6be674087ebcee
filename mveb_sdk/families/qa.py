"""Multiple-choice questions."""

from mveb_sdk.families.common.ranking import RankingFamily


class QuestionAnswering(RankingFamily):
    name = "qa"
    title = "QA"
    mteb_type = "VideoCentricQA"
