"""The Trainer's best model is the one with the best score, and has that score."""

import pytest
from transformers import EarlyStoppingCallback, Trainer, TrainingArguments

from mveb_sdk import UsageError
from mveb_sdk.training.trainer import MvebTrainerCallback
from support.wandering import BEST_STEP, NOISE, Wandering

pytestmark = pytest.mark.filterwarnings("ignore")
ROWS = [{"labels": 0}] * 2
EACH_STEP = {"eval_strategy": "steps", "eval_steps": 1, "save_steps": 1, "load_best_model_at_end": True}


class Model(Wandering):
    def forward(self, labels):
        return {"loss": self.loss(min(self.step(), len(NOISE) - 2))}


@pytest.fixture
def make(clips, evaluator, tmp_path):
    def build(eval_dataset=None, callbacks=None, every=None, encoder=None, **options):
        options = {"metric_for_best_model": "mveb/mean", "num_train_epochs": 4, **options}
        arguments = TrainingArguments(
            tmp_path, per_device_train_batch_size=1, optim="sgd", learning_rate=1, max_grad_norm=0,
            lr_scheduler_type="constant", use_cpu=True, report_to=[], disable_tqdm=True, **options,
        )  # fmt: skip
        model = Model(clips)
        trainer = Trainer(
            model, arguments, train_dataset=ROWS, eval_dataset=eval_dataset, callbacks=callbacks
        )
        model.step = lambda: trainer.state.global_step
        trainer.add_callback(MvebTrainerCallback(trainer, evaluator, every_n_steps=every, encoder=encoder))
        return trainer

    return build


@pytest.mark.parametrize(
    "options",
    [
        {**EACH_STEP, "eval_dataset": ROWS},
        {**EACH_STEP, "eval_dataset": ROWS, "metric_for_best_model": "eval_mveb/t2v", "save_steps": 2},
        {**EACH_STEP, "eval_dataset": {"one": ROWS, "two": ROWS}, "every": 4},
        {**EACH_STEP, "eval_dataset": []},
        {"save_strategy": "best", "load_best_model_at_end": True, "every": 1},
    ],
)
def test_the_best_model_is_loaded_and_training_stops_early(make, evaluator, options):
    trainer = make(callbacks=[EarlyStoppingCallback(2)], **options)

    trainer.train()

    assert trainer.state.best_model_checkpoint.endswith(f"checkpoint-{BEST_STEP}")
    assert trainer.state.best_metric == trainer.evaluate()["eval_mveb/mean"] == 1
    assert [row["step"] for row in evaluator.history] == [1, 2, 3, 4, 5]
    assert evaluator.history[-1]["mveb/mean"] < 1  # not replaced by the loaded model's


@pytest.mark.parametrize("prefix", ["mveb/", "eval_mveb/"])
def test_by_epoch_and_after_resuming(make, evaluator, prefix):
    evaluator.prefix = prefix
    options = {"eval_strategy": "epoch", "save_strategy": "epoch", "load_best_model_at_end": True}
    make(ROWS, num_train_epochs=2, **options).train()

    (trainer := make(ROWS, **options)).train(resume_from_checkpoint=True)

    assert trainer.state.best_model_checkpoint.endswith("checkpoint-4")
    assert trainer.state.best_metric == evaluator(trainer.model)[f"{prefix}mean"]
    assert [row["step"] for row in evaluator.history] == [2, 4, 6, 8]


def test_a_failed_evaluation_is_never_the_best_and_the_loss_is_still_logged(make):
    trainer = make([], encoder=lambda m: None if m.step() in (1, 3) else m, logging_steps=1, **EACH_STEP)

    trainer.train()

    assert trainer.state.best_model_checkpoint.endswith("checkpoint-4")
    assert sum("loss" in entry for entry in trainer.state.log_history) == 8


def test_keeping_the_worst_is_refused(make):
    with pytest.raises(UsageError, match="Set greater_is_better=True"):
        make(ROWS, greater_is_better=False, **EACH_STEP)


def test_a_model_that_is_no_encoder_is_refused_before_training(make, monkeypatch):
    trainer = make(every=500)
    monkeypatch.delattr(Wandering, "spec")
    with pytest.raises(UsageError, match="Model has no `spec`"):
        trainer.train()
