import os
import random
from dataclasses import fields

import pytest
import torch
from threadpoolctl import threadpool_info

from mveb_sdk import Evaluator, TasksFailedError, UsageError, evaluate, folder_tasks
from mveb_sdk.families.metric import Metric
from support.learner import Learner, train
from support.toy import Given, Toy, retrieval


def test_the_loss_curve_is_bit_identical_with_and_without_evaluation(toy_clips):
    _, plain, _ = train(None)

    _, losses, metrics = train(Evaluator(retrieval(toy_clips), workers=1))

    assert losses == plain
    assert len({step["mveb/t2v"] for step in metrics}) > 1  # fresh vectors each time


def test_state_is_restored_after_a_failure_too(toy_folder):
    class Broken(Learner):
        def encode_video(self, clips, context):
            return super().encode_video(clips, context) * random.random() * torch.nan

    def state():
        return random.getstate(), torch.get_rng_state().tolist(), torch.get_num_threads(), dict(os.environ)

    evaluator, model = Evaluator(folder_tasks(toy_folder, sound=False), workers=0), Broken()
    evaluator(Learner())
    before, pools = state(), threadpool_info()

    evaluator(Toy())
    with pytest.raises(TasksFailedError):
        evaluator(model)

    assert (state(), threadpool_info(), model.training) == (before, pools, True)


@pytest.mark.parametrize(("gigabytes", "decodes"), [(1, 10), (4.5 * 4 * 48 * 64 * 3 / 1e9, 16), (0, 20)])
def test_later_calls_decode_only_what_the_cache_cannot_hold(toy_clips, toy_trace, gigabytes, decodes):
    evaluator, model = Evaluator(retrieval(toy_clips), input_cache_gb=gigabytes, decoder="tracing"), Toy()

    assert evaluator(model) == evaluator(model)
    assert (len(toy_trace("decode")), model.seen("video")) == (decodes, 20)


def test_kept_inputs_follow_the_file_and_the_sampling(toy_clips):
    task = retrieval(toy_clips[:9])
    evaluator = Evaluator(task, workers=0, prefix="")
    evaluator(Toy())
    toy_clips[9].replace(toy_clips[0])

    for model in (Toy(), Toy(sampling={"num_frames": 2})):
        assert evaluator(model)["t2v"] == evaluate(model, task, workers=0).scores["t2v"]


def test_a_subset_is_fixed_by_its_seed(toy_folder):
    tasks = [task for task in folder_tasks(toy_folder) if task.name.endswith("zero-shot.v")]

    first, again, other = (
        Evaluator(tasks, limit=6, seed=seed, workers=0).run(Toy()).results[tasks[0].name]
        for seed in (1, 1, 2)
    )

    assert first.dataset_revision == again.dataset_revision != other.dataset_revision
    assert (first.record.items["query"], first.record.comparable) == (6, False)


def test_one_fingerprint_cannot_serve_all_calls(toy_clips):
    with pytest.raises(UsageError, match="with each call"):
        Evaluator(retrieval(toy_clips), fingerprint="weights")


def test_the_mean_is_over_fractions_that_are_better_when_higher(toy_clips):
    class Cost(Given):
        metric = Metric("mrr_at_1000", high=None, higher_is_better=False)

    fraction, other = retrieval(toy_clips), retrieval(toy_clips[:3], "cost")
    cost = Cost(**{field.name: getattr(other, field.name) for field in fields(other)})

    metrics = Evaluator([fraction, cost], workers=0, prefix="")(Toy())

    assert metrics["mean"] == metrics["t2v"] != metrics["cost"]
    assert list(Evaluator(cost, workers=0, prefix="")(Toy())) == ["cost"]
