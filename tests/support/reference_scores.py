"""Scores a problem with mteb. Each item becomes a text, for which a model looks up the given vector."""

from mveb_sdk.families.classification import ClassificationProblem
from mveb_sdk.families.clustering import ClusteringProblem
from mveb_sdk.families.pairs import PairProblem


def reference_scores(problem, vector_of, similarity, main_score):
    """`vector_of` maps `str(item)` to its vector."""
    import numpy as np
    from mteb import TaskMetadata
    from mteb.models import ModelMeta
    from mteb.models.abs_encoder import AbsEncoder
    from mteb.models.model_meta import ScoringFunction

    class Lookup(AbsEncoder):
        mteb_model_meta = ModelMeta.create_empty(
            {"name": "test/lookup", "similarity_fn_name": ScoringFunction(similarity)}
        )

        def encode(self, inputs, **_):
            return np.stack([vector_of[text] for batch in inputs for text in batch["text"]])

    base, task_type, attributes, dataset = _as_mteb(problem)
    metadata = TaskMetadata(
        name="Toy",
        description="Seeded vectors.",
        dataset={"path": "test/toy", "revision": "1"},
        type=task_type,
        category="t2t",
        eval_splits=["test"],
        eval_langs=["eng-Latn"],
        main_score=main_score,
    )
    task = type("Toy", (base,), {"metadata": metadata, **attributes})()
    task.dataset, task.data_loaded = dataset, True
    options = {"batch_size": 512, "show_progress_bar": False}
    return task.evaluate(Lookup(), "test", encode_kwargs=options)["default"]


def _table(**columns):
    from datasets import Dataset

    return Dataset.from_dict({name: list(column) for name, column in columns.items()})


def _as_mteb(problem):
    from datasets import DatasetDict
    from mteb import abstasks
    from mteb.tasks import EVVERetrieval

    if isinstance(problem, ClassificationProblem):
        splits = DatasetDict(test=_table(text=map(str, problem.test), label=problem.test_labels))
        if problem.train is not None:
            splits["train"] = _table(text=map(str, problem.train), label=problem.train_labels)
        attributes = {} if problem.train else {"is_cross_validation": True, "train_split": "test"}
        return abstasks.AbsTaskClassification, "Classification", attributes, splits
    if isinstance(problem, ClusteringProblem):
        splits = DatasetDict(test=_table(sentences=map(str, problem.items), labels=problem.labels))
        return abstasks.AbsTaskClustering, "Clustering", {"max_fraction_of_documents_to_embed": None}, splits
    if isinstance(problem, PairProblem):
        table = _table(
            sentence1=map(str, problem.left), sentence2=map(str, problem.right), labels=problem.labels
        )
        return abstasks.AbsTaskPairClassification, "PairClassification", {}, DatasetDict(test=table)

    attributes = {"k_values": problem.k_values, "ignore_identical_ids": problem.ignore_identical_ids}
    queries = {"id": problem.queries, "text": map(str, problem.queries.values())}
    if problem.events:
        attributes["task_specific_scores"] = EVVERetrieval.task_specific_scores
        queries["event"] = [problem.events[name] for name in problem.queries]
        queries["ignored_corpus_ids"] = [problem.ignored[name] for name in problem.queries]
    split = {
        "queries": _table(**queries),
        "corpus": _table(id=problem.documents, text=map(str, problem.documents.values())),
        "relevant_docs": {name: dict(grades) for name, grades in problem.qrels.items()},
        "top_ranked": problem.candidates,
    }
    return abstasks.AbsTaskRetrieval, "Retrieval", attributes, {"default": {"test": split}}
