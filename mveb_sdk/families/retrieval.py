"""Retrieval."""

from mveb_sdk.families.common.ranking import RankingFamily
from mveb_sdk.families.metric import Metric


class Retrieval(RankingFamily):
    name = "retrieval"
    title = "Retrieval"
    mteb_type = "Any2AnyRetrieval"
    metrics = (Metric("ndcg_at_10"),)
